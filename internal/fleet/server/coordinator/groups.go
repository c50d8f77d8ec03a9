package coordinator

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/database/topic"
	"github.com/ingot-ci/ingot/internal/fleet/server/runs"
	"github.com/ingot-ci/ingot/internal/fleet/server/text"
	"github.com/ingot-ci/ingot/pipeline"
)

// fleetGroups is the engine.Groups in the server's database.
type fleetGroups struct {
	run *leasedRun
	// jobs holds the jobs of the run.
	jobs []*pipeline.Job
}

// Join acquires no lock. A job that executes acquires its group in the queue, when it is leased to an agent.
func (g *fleetGroups) Join(
	_ context.Context, _, group string, waiting func(holder string),
) (engine.Membership, string, error) {
	return groupMembership{run: g.run, group: group, waiting: waiting}, "", nil
}

// NotePass does nothing, as HasPassed reads the ends that coordinators record in any case.
func (*fleetGroups) NotePass(string) {}

// groupEntry returns a QueuedJob with only the fields that identify one of a run's concurrency groups, and the run's
// age in it. group is empty for a job without a group.
func groupEntry(run *leasedRun, group string) (record.QueuedJob, error) {
	if err := text.CheckStorable("a concurrency group", group); err != nil {
		return record.QueuedJob{}, err
	}
	// A fork's group ends in the number of its pull request, so that no fork can block or overtake another.
	if group != "" && run.isFork() {
		group = fmt.Sprintf("%s (#%d)", group, run.Run.Commit.Number)
	}
	return record.QueuedJob{
		Project:    run.Run.Project,
		Scope:      run.Run.Scope,
		Group:      group,
		GroupOrder: runs.GroupOrder(&run.PlannedRun),
	}, nil
}

// releaseEarlierGroups frees the groups that the run's earlier coordinators held when they ended.
func releaseEarlierGroups(run *leasedRun) error {
	isFirstCoordinator := run.lease.Fence == 1
	if isFirstCoordinator {
		return nil
	}
	return run.write(func(tx database.Tx) error { return tx.Groups().ReleaseEarlier(run.life, run.lease) })
}

// groupMembership is the engine.Membership of a job on the server. It takes the job's group for the two effects that
// involve no agent: reusing a result, and moving an image's tags.
type groupMembership struct {
	run     *leasedRun
	group   string
	waiting func(holder string)
}

// BeforeReuse records that the run has entered the group, unless a newer run already has. It waits for no other job.
func (m groupMembership) BeforeReuse() (newer string, err error) {
	entry, err := groupEntry(m.run, m.group)
	if err != nil {
		return "", err
	}
	newer, err = m.run.db.Groups().Enter(m.run.life, entry)
	return newer, m.run.abandonOn(err)
}

// BeforeTagging uploads the image, waits until no job holds the group, and then keeps all others from the group until
// release is called.
func (m groupMembership) BeforeTagging(
	ctx context.Context, upload func() error,
) (release func(), newer string, err error) {
	if err := upload(); err != nil {
		return nil, "", err
	}
	holder, err := groupEntry(m.run, m.group)
	if err != nil {
		return nil, "", err
	}
	holder.ID = text.RandomID()
	newer, err = m.hold(ctx, holder)
	if err != nil || newer != "" {
		return nil, newer, err
	}

	release = func() {
		// If this fails, the run is abandoned, and its next coordinator frees the group.
		_ = m.run.write(func(tx database.Tx) error { return tx.Groups().Release(m.run.life, holder) })
	}
	return release, "", nil
}

// hold waits until the holder has acquired its group, or a newer run has entered the group.
func (m groupMembership) hold(ctx context.Context, holder record.QueuedJob) (newer string, err error) {
	run := m.run
	changed, unsubscribe := run.db.Subscribe(topic.Queue)
	defer unsubscribe()
	announceWait := sync.OnceFunc(func() { m.waiting("") })
	for {
		isHeld := false
		err := run.write(func(tx database.Tx) error {
			var err error
			isHeld, newer, err = tx.Groups().Hold(run.life, run.lease, holder)
			return err
		})
		if err != nil || isHeld || newer != "" {
			return newer, err
		}

		announceWait()
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case <-changed:
		case <-time.After(time.Second):
		}
	}
}

// Leave has nothing to release.
func (groupMembership) Leave() {}
