package standalone

import (
	"context"
	"slices"
	"sync"

	"github.com/ingot-ci/ingot/job"
)

// maxBufferedOutput is how many bytes of a job's output are kept for the next run while no run listens. The job's
// stored log has all of the output in any case.
const maxBufferedOutput = 1 << 20

// detachedJob is a job of a watch, which belongs to no single run.
type detachedJob struct {
	identity identity
	cancel   context.CancelFunc
	events   eventRelay

	// ended is closed once outcome and err are set.
	ended   chan struct{}
	outcome job.Outcome
	err     error
	// reported is true once a run has returned the outcome.
	reported bool
}

func (d *detachedJob) hasEnded() bool {
	select {
	case <-d.ended:
		return true
	default:
		return false
	}
}

// eventRelay passes a job's events to the run that currently owns the job. A run that takes the job over first gets the
// job's progress so far, and the output that no run has seen.
type eventRelay struct {
	mu sync.Mutex
	// listener is nil between two runs.
	listener func(job.Event)
	// backlog holds all events so far, except the output that a listener has already received.
	backlog []job.Event
	// bufferedOutput counts the bytes of output in backlog.
	bufferedOutput int
}

func (r *eventRelay) emit(event job.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()

	output, isOutput := event.(job.Output)
	if !isOutput {
		r.backlog = append(r.backlog, event)
	} else if r.listener == nil && r.bufferedOutput < maxBufferedOutput {
		output.Data = slices.Clone(output.Data)
		r.backlog = append(r.backlog, output)
		r.bufferedOutput += len(output.Data)
	}

	if r.listener != nil {
		r.listener(event)
	}
}

// attach gives a listener the backlog, and then all events until detach is called.
func (r *eventRelay) attach(listener func(job.Event)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listener = listener
	for _, event := range r.backlog {
		listener(event)
	}
	r.backlog = slices.DeleteFunc(r.backlog, func(event job.Event) bool {
		_, isOutput := event.(job.Output)
		return isOutput
	})
	r.bufferedOutput = 0
}

func (r *eventRelay) detach() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listener = nil
}
