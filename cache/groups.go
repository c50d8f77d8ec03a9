package cache

import (
	"context"
	"fmt"

	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// Overtaken returns the outcome of a job that is skipped because a newer run has already held its concurrency group.
func Overtaken(newer, group string) job.Outcome {
	reason := fmt.Sprintf("the newer run %s has had the concurrency group %q", newer, group)
	return job.Outcome{Status: job.Skipped, Why: []string{reason}, OvertakenBy: newer}
}

// Arrival is a run's sequence number among its project's runs in one home. It decides which of two runs is the newer in
// a concurrency group. The number comes from a counter, as the clock may be wrong.
type Arrival struct {
	Run    string `json:"run"`
	Number int64  `json:"number"`
}

// groupsRecord is the stored state of a project's concurrency groups. The counter shares one record with the arrivals
// that it has numbered, so the counter cannot be lost alone and start again below them.
type groupsRecord struct {
	// Counter is the highest number that a run has been given.
	Counter int64 `json:"counter"`
	// Newest holds the newest run that has held each group.
	Newest map[string]Arrival `json:"newest"`
}

// groupNamespace returns the namespace of the run's concurrency groups. A project's scopes share their groups, as they
// deploy to the same targets. Each fork has groups of its own, so that an untrusted contributor can neither block nor
// overtake other people's runs.
func (c *Cache) groupNamespace() Namespace {
	if c.namespace.Scope == Fork {
		return c.namespace
	}
	return Namespace{Project: c.namespace.Project}
}

// updateGroups changes the project's groupsRecord under a lock that all processes share.
func (c *Cache) updateGroups(ctx context.Context, change func(*groupsRecord)) error {
	const recordName = "turns" // The name is part of the stored format.
	name := c.groupNamespace().Name(recordName)
	release, err := c.store.Lock(ctx, name, func() {})
	if err != nil {
		return err
	}
	defer release()

	table := cas.NewTable[groupsRecord](c.store, "concurrency.v2")
	record, _ := table.Get(name)
	if record.Newest == nil {
		record.Newest = map[string]Arrival{}
	}
	change(&record)
	return table.Set(name, record)
}

// Arrive gives a run the next sequence number. The run's lease on the store keeps the record from eviction.
func (c *Cache) Arrive(ctx context.Context, run string) (Arrival, error) {
	arrival := Arrival{Run: run}
	err := c.updateGroups(ctx, func(record *groupsRecord) {
		record.Counter++
		arrival.Number = record.Counter
	})
	return arrival, err
}

// HoldGroup waits until no other job holds a concurrency group, and holds the group until release is called. If a run
// that arrived later has held the group, HoldGroup returns that run's ID instead, and holds nothing.
//
// It calls arrivalOf after the wait, because in a watch a newer run may have taken the waiting job over.
func (c *Cache) HoldGroup(
	ctx context.Context,
	group string,
	arrivalOf func() Arrival,
	claim cas.Claim,
) (release func(), newer string, err error) {
	release, _, err = c.store.Hold(ctx, c.groupNamespace().Name("concurrency", group), claim)
	if err != nil {
		return nil, "", err
	}

	arrival := arrivalOf()
	err = c.updateGroups(ctx, func(record *groupsRecord) {
		if newest := record.Newest[group]; newest.Number > arrival.Number {
			newer = newest.Run
			return
		}
		record.Newest[group] = arrival
		record.Counter = max(record.Counter, arrival.Number)
	})
	if err != nil || newer != "" {
		release()
		return nil, newer, err
	}
	return release, "", nil
}
