package runner

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/job"
)

const (
	// cleanupGrace is how long after a cancel the steps with `when: always` may go on.
	cleanupGrace = 10 * time.Second
	// Grace is the longest that a job takes to stop once it is cancelled.
	Grace = cleanupGrace + sandbox.TermGrace + time.Second
)

// contexts holds the three contexts of a job. When the job is cancelled they end in turn: work at once, cleanup after
// cleanupGrace, and life after Grace. A process that is running when its context ends gets TERM, and anything else
// stops at once.
type contexts struct {
	// work is for the job's ordinary steps and for its results.
	work context.Context
	// cleanup is for the steps with `when: always`.
	cleanup context.Context
	// life is for all that those steps need: the sandbox, the network, services and locks. Its end kills every process.
	life context.Context
	// kill ends all three contexts at once.
	kill context.CancelFunc
	// anyStepStarted is true once a step of any attempt has started, and so may have left something to clean up.
	anyStepStarted atomic.Bool
}

// newContexts takes the context that cancels a job, and one that kills it, which may be nil. The caller must call kill
// when the job has ended.
func newContexts(ctx, abort context.Context) *contexts {
	life, kill := context.WithCancel(context.WithoutCancel(ctx))
	cleanup, endCleanup := context.WithCancel(life)
	work, endWork := context.WithCancel(ctx)
	c := &contexts{work: work, cleanup: cleanup, life: life, kill: kill}

	if abort != nil {
		ignoreAbort := context.AfterFunc(abort, kill)
		context.AfterFunc(life, func() { ignoreAbort() })
	}
	context.AfterFunc(life, endWork)
	context.AfterFunc(work, func() { c.windDown(endCleanup) })
	return c
}

// windDown ends cleanup and life when their graces are over, or at once if there is nothing to clean up.
func (c *contexts) windDown(endCleanup context.CancelFunc) {
	defer c.kill()
	defer endCleanup()
	if !c.anyStepStarted.Load() {
		return
	}

	cleanupTimer := time.AfterFunc(cleanupGrace, endCleanup)
	defer cleanupTimer.Stop()
	select {
	case <-c.life.Done():
	case <-time.After(Grace):
	}
}

func (c *contexts) isCanceled() bool { return c.work.Err() != nil || c.life.Err() != nil }

// forStep returns the context in which a step runs.
func (c *contexts) forStep(step job.Step) context.Context {
	if cleansUp(step) {
		return c.cleanup
	}
	return c.work
}

// cleansUp reports whether a step runs even in a job that is cancelled.
func cleansUp(step job.Step) bool { return step.When == job.WhenAlways && !step.Skip }

// cleanUp runs the remaining steps with `when: always` of a job that is cancelled, and skips the steps between them.
func (a *attempt) cleanUp() {
	a.unrepeatable = true
	if !a.contexts.anyStepStarted.Load() {
		return
	}
	steps := a.spec.Steps
	for i := len(a.outcome.Result.Steps); i < len(steps); i++ {
		if !slices.ContainsFunc(steps[i:], cleansUp) {
			return
		}
		// The job has no verdict in any case, so an error only ends the clean-up early.
		if err := a.runStep(a.contexts.cleanup, i); err != nil {
			return
		}
	}
}
