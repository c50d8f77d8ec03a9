package runner

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// jobEvents sends the events of one job, and notices when they are stuck. That happens when the run's output goes into
// a pipe that no one reads. The job then stands still, just as if its process were suspended.
type jobEvents struct {
	run, job string
	handle   func(job.Event)
	// sent counts the calls of handle that have begun, and handled those that have returned.
	sent, handled atomic.Int64
}

func (e *jobEvents) send(event job.Event) {
	e.sent.Add(1)
	defer e.handled.Add(1)
	e.handle(event)
}

// waiting tells the user what the job is waiting for.
func (e *jobEvents) waiting(reason string, slow bool) {
	e.send(job.Waiting{Job: e.job, Reason: reason, Slow: slow})
}

// claim returns a request for a lock in the job's name. While the job waits for the lock, the user is told the subject
// and the holder. While the job has the lock and its events are stuck, other jobs treat it as suspended.
func (e *jobEvents) claim(subject string) cas.Claim {
	var handledBefore int64
	return cas.Claim{
		Holder: cas.HolderOf(e.run, e.job),
		Waiting: func(holder cas.Holder) {
			e.waiting(fmt.Sprintf("waiting for %s: %s", subject, holder), true)
		},
		Stalled: func() bool {
			handled := e.handled.Load()
			stuck := handled == handledBefore && e.sent.Load() > handled
			handledBefore = handled
			return stuck
		},
	}
}

// outputWriter turns a step's log into events, until its context ends.
type outputWriter struct {
	ctx    context.Context
	events *jobEvents
	step   int
}

func (w outputWriter) Write(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	w.events.send(job.Output{Job: w.events.job, Step: w.step, Data: p})
	return len(p), nil
}
