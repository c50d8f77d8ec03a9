package runner

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ingot-ci/ingot/job"
)

const (
	// cleanupGrace is how long after a cancel the steps that always run may go on.
	cleanupGrace = 10 * time.Second
	// Grace is the longest that a job takes to stop once it is cancelled.
	Grace = cleanupGrace + termGrace + time.Second
)

// lifetimes are the contexts of a job, which end in this order when it is cancelled.
// A process that is running when its context ends gets TERM. All else stops at once.
type lifetimes struct {
	// work is for the job's steps and results, and cleanup for the steps that always run.
	work, cleanup context.Context
	// life is for what those steps need: the session, the network, services and locks. Its end kills them.
	life context.Context
	kill context.CancelFunc
	// hasRun is true once a step has begun, and so may have left something to clean up.
	hasRun atomic.Bool
}

// newLifetimes takes the context that cancels a job, and one that kills it, which may be nil. The caller calls kill in the end.
func newLifetimes(work, abort context.Context) *lifetimes {
	l := &lifetimes{}
	l.life, l.kill = context.WithCancel(context.WithoutCancel(work))
	if abort != nil {
		stop := context.AfterFunc(abort, l.kill)
		context.AfterFunc(l.life, func() { stop() })
	}
	cleanup, endCleanup := context.WithCancel(l.life)
	l.cleanup = cleanup
	bounded, endWork := context.WithCancel(work)
	l.work = bounded
	context.AfterFunc(l.life, endWork)
	context.AfterFunc(l.work, func() {
		defer l.kill()
		defer endCleanup()
		if !l.hasRun.Load() {
			return
		}
		timer := time.AfterFunc(cleanupGrace, endCleanup)
		defer timer.Stop()
		select {
		case <-l.life.Done():
		case <-time.After(Grace):
		}
	})
	return l
}

func (l *lifetimes) isCanceled() bool { return l.work.Err() != nil || l.life.Err() != nil }

func (l *lifetimes) contextOf(step *job.Step) context.Context {
	if cleansUp(*step) {
		return l.cleanup
	}
	return l.work
}

func cleansUp(step job.Step) bool { return step.When == job.WhenAlways && !step.Skip }

// cleanUp gives a job that is cancelled the steps that always run, and skips those between.
func (e *execution) cleanUp() {
	e.unrepeatable = true
	for i := len(e.outcome.Result.Steps); e.hasRun.Load() && slices.ContainsFunc(e.Spec.Steps[i:], cleansUp); i++ {
		// The job has no verdict in any case, so an error only ends this early.
		if e.step(e.cleanup, i) != nil {
			return
		}
	}
}

// heed asks the process to end when the context does, until stop is called. One that has not begun never does.
func (p *process) heed(ctx context.Context, terminate func()) (stop func() bool) {
	return context.AfterFunc(ctx, func() {
		if p.hasBegun.Load() {
			p.execution.waiting(p.execution.Spec, fmt.Sprintf("stopping; the step has %s to end", termGrace), true)
			terminate()
		} else {
			p.cancel(context.Canceled)
		}
	})
}
