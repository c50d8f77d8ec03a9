package cache

import (
	"context"
	"fmt"

	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// Overtaken returns the outcome of a job that is skipped because a newer run has had its group.
func Overtaken(newer, group string) job.Outcome {
	why := fmt.Sprintf("the newer run %s has had the concurrency group %q", newer, group)
	return job.Outcome{Status: job.Skipped, Why: []string{why}, OvertakenBy: newer}
}

// Arrival is a run's place among those of its project in one home. A counter gives it, as the clock may be wrong.
type Arrival struct {
	Run    string `json:"run"`
	Number int64  `json:"number"`
}

// turns is the record of a project's concurrency groups. The counter is in the same record as the
// places that it has given, so it cannot be lost and start again below them.
type turns struct {
	// Counter is the highest number that a run has been given.
	Counter int64 `json:"counter"`
	// Newest holds the newest run that has had each group.
	Newest map[string]Arrival `json:"newest"`
}

// groupNamespace returns where the run's concurrency groups are. Scopes share them, as they share what they
// deploy to. Each fork has its own, as a stranger must neither hold up nor overtake anyone else.
func (c *Cache) groupNamespace() Namespace {
	if c.namespace.Scope == Fork {
		return c.namespace
	}
	return Namespace{Project: c.namespace.Project}
}

// changeTurns reads the project's record and writes it back, while no other process does.
func (c *Cache) changeTurns(ctx context.Context, change func(*turns)) error {
	name := c.groupNamespace().Name("turns")
	release, err := c.store.Lock(ctx, name, func() {})
	if err != nil {
		return err
	}
	defer release()
	table := cas.NewTable[turns](c.store, "concurrency.v2")
	record, _ := table.Get(name)
	if record.Newest == nil {
		record.Newest = map[string]Arrival{}
	}
	change(&record)
	return table.Set(name, record)
}

// Arrive gives a run a place after all that have arrived before. The run's lease keeps the record from eviction.
func (c *Cache) Arrive(ctx context.Context, run string) (Arrival, error) {
	arrival := Arrival{Run: run}
	err := c.changeTurns(ctx, func(record *turns) {
		record.Counter++
		arrival.Number = record.Counter
	})
	return arrival, err
}

// HoldGroup waits until no other job of the project holds a concurrency group, and then asks own for the
// run's place. If a run that arrived later has had the group, it returns that run, and no turn.
func (c *Cache) HoldGroup(
	ctx context.Context, group string, own func() Arrival, claim cas.Claim,
) (release func(), newer string, err error) {
	release, _, err = c.store.Hold(ctx, c.groupNamespace().Name("concurrency", group), claim)
	if err != nil {
		return nil, "", err
	}
	arrival := own()
	err = c.changeTurns(ctx, func(record *turns) {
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
