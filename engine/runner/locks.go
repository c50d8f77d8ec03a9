package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// errSeederSuspended says that a suspended run is in the middle of filling a cache.
var errSeederSuspended = errors.New("a run that is suspended is filling it")

// eventFlow counts a job's events. If one is never taken, as when the run's output goes into
// a pipe that no one reads, the job stands still just as if its process were suspended.
type eventFlow struct {
	sent, taken atomic.Int64
}

// watchingEvents returns a runner for one job, whose locks tell when its events are stuck.
func (r *Runner) watchingEvents() *Runner {
	watching := *r
	watching.flow = &eventFlow{}
	watching.Events = func(event job.Event) {
		watching.flow.sent.Add(1)
		defer watching.flow.taken.Add(1)
		r.Events(event)
	}
	return &watching
}

// explainSilence puts into a user's words that BuildKit has ended the job's session for want of an answer.
func explainSilence(err error) error {
	if !strings.Contains(err.Error(), "no active session for") {
		return err
	}
	return fault.WithFix(
		fmt.Errorf("the daemon gave up on a run that was suspended or cut off for over half a minute: %w", err),
		"run again")
}

// claim asks for a lock in a job's name. If the job has to wait, it says for what and for whom.
func (r *Runner) claim(spec *job.Spec, subject string) cas.Claim {
	var takenBefore int64
	return cas.Claim{
		Holder: cas.HolderOf(r.Run, spec.Name),
		Waiting: func(holder cas.Holder) {
			r.waiting(spec, fmt.Sprintf("waiting for %s: %s", subject, holder), true)
		},
		Stalled: func() bool {
			taken := r.flow.taken.Load()
			stuck := taken == takenBefore && r.flow.sent.Load() > taken
			takenBefore = taken
			return stuck
		},
	}
}

// lockStep lets one of all who want a step execute it, so that the others can then reuse it.
// It waits for no run that is suspended.
func (e *execution) lockStep(ctx context.Context, step *job.Step, key job.Key) (release func(), err error) {
	claim := e.claim(e.Spec, fmt.Sprintf("another job that is running the same step, %q", step.Name))
	claim.Optional = true
	// A cancel ends the wait. A lock that is held has to last through the grace, in which the step still writes.
	holding, endHolding := context.WithCancel(e.life)
	stopHeeding := context.AfterFunc(ctx, endHolding)
	lock, err := e.Daemon.Lock(holding, daemon.LockRequest{Name: e.Cache.Namespace().Name("step", string(key))}, claim)
	stopHeeding()
	if err != nil {
		endHolding()
		return nil, err
	}
	if lock.Overtook {
		e.waiting(e.Spec, fmt.Sprintf("not waiting for step %q of a run that is suspended", step.Name), true)
		e.useOtherCaches()
	}
	return sync.OnceFunc(func() {
		lock.Release()
		endHolding()
	}), nil
}

// useOtherCaches gives the job empty caches for the rest of its attempt. A suspended run is in the
// middle of the very same work in the usual ones, and its half-written files would pass for whole.
func (e *execution) useOtherCaches() {
	e.cacheIDs = maps.Clone(e.cacheIDs)
	for _, mount := range e.Spec.Sandbox.Caches {
		// No other job can be in a locked one.
		if mount.Locked {
			continue
		}
		id := "ingot-spare-" + rand.Text()
		e.cacheIDs[mount.Name] = id
		e.spareVolumes = append(e.spareVolumes, id)
	}
	// Nothing of them is for the shared cache.
	e.warmed = true
}

// removeSpareVolumes comes after the attempt's session. One that stays is evicted in time.
func (e *execution) removeSpareVolumes(ctx context.Context) {
	for _, id := range e.spareVolumes {
		_ = e.Daemon.RemoveVolume(ctx, id)
	}
}
