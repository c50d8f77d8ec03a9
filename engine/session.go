package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// Session joins runs that follow each other as the source is edited. A job
// outlives the run that began it, and the next run takes it over or, if an edit
// has affected it, cancels it. An unaffected job is not repeated even if it
// failed or always runs. One run at a time may use a Session.
type Session struct {
	ctx context.Context
	// lingering counts the runs that have returned, and whose jobs go on.
	lingering sync.WaitGroup

	mu      sync.Mutex
	flights map[string]*flight
}

// NewSession returns a Session whose jobs end with the context.
func NewSession(ctx context.Context) *Session {
	return &Session{ctx: ctx, flights: map[string]*flight{}}
}

// Wait returns when no job is running. Until then, the caller holds the leases of the runs.
func (s *Session) Wait() { s.lingering.Wait() }

// Idle reports whether no job is running.
func (s *Session) Idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.flights {
		if !f.hasLanded() {
			return false
		}
	}
	return true
}

// flight is the latest execution of a job.
type flight struct {
	identity string
	cancel   context.CancelFunc
	// landed is closed once outcome and err are set.
	landed  chan struct{}
	outcome job.Outcome
	err     error
	// told is true once a run has reported the outcome.
	told bool

	mu sync.Mutex
	// listener is nil between runs. story is what the next one has to be told.
	listener func(job.Event)
	story    []job.Event
	unheard  int
}

// identify adds to a job's key the settings that could have made it end otherwise.
func identify(j *pipeline.Job, spec *job.Spec) string {
	var identity strings.Builder
	fmt.Fprint(&identity, spec.Key(), spec.Timeout, spec.Retries)
	for _, step := range spec.Steps {
		fmt.Fprint(&identity, step.Name, step.Timeout, step.Retries)
	}
	if build := buildOf(j); build != nil {
		fmt.Fprint(&identity, build.Push, values(build.Tags))
	}
	return identity.String()
}

func (f *flight) hasLanded() bool {
	select {
	case <-f.landed:
		return true
	default:
		return false
	}
}

func (f *flight) emit(event job.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	// The stored log has all of it in any case.
	const maxUnheard = 1 << 20
	switch output, isOutput := event.(job.Output); {
	case !isOutput:
		f.story = append(f.story, event)
	case f.listener == nil && f.unheard < maxUnheard:
		output.Data = slices.Clone(output.Data)
		f.story, f.unheard = append(f.story, output), f.unheard+len(output.Data)
	}
	if f.listener != nil {
		f.listener(event)
	}
}

func (f *flight) listen(listener func(job.Event)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.listener = listener; listener == nil {
		return
	}
	for _, event := range f.story {
		listener(event)
	}
	f.story, f.unheard = slices.DeleteFunc(f.story, func(event job.Event) bool { _, isOutput := event.(job.Output); return isOutput }), 0
}

// flightOf returns the execution of the Session that stands for a job, or nil.
// Once it has been reported, the cache speaks for a job that passed, if it can.
func (r *run) flightOf(j *pipeline.Job, spec *job.Spec) *flight {
	if r.Session == nil {
		return nil
	}
	r.Session.mu.Lock()
	f := r.Session.flights[j.Name]
	r.Session.mu.Unlock()
	if f == nil || f.identity != identify(j, spec) {
		return nil
	}
	if f.hasLanded() {
		stored := f.outcome.Status == job.Passed && spec.AlwaysRunning() == nil && len(f.outcome.Warnings) == 0
		if f.err != nil || f.told && stored || f.outcome.Status == job.Skipped || !r.Blobs.Keep(f.outcome.Result.Blobs()...) {
			return nil
		}
	}
	return f
}

// cancelObsolete ends the running jobs that this run has no use for. It waits,
// or their successors would find the cache mounts taken.
func (r *run) cancelObsolete() {
	if r.Session == nil {
		return
	}
	var obsolete []*flight
	for name, f := range r.Session.flights {
		if j := r.byName[name]; (j == nil || j.flight != f) && !f.hasLanded() {
			r.notice(fmt.Sprintf("canceled %s, which an edit made obsolete", name))
			f.cancel()
			obsolete = append(obsolete, f)
			delete(r.Session.flights, name)
		}
	}
	for _, f := range obsolete {
		<-f.landed
	}
}

// carry produces a job's outcome, in a Session through a flight.
func (r *run) carry(ctx context.Context, j *jobRun, d *description) (job.Outcome, error) {
	if r.Session == nil {
		return r.produceInTurn(ctx, j, d, r.emit)
	}
	f := r.flightOf(j.Job, d.Spec)
	switch {
	case f == nil:
		f = &flight{identity: identify(j.Job, d.Spec), landed: make(chan struct{}), listener: r.emit}
		flying, cancel := context.WithCancel(r.Session.ctx)
		f.cancel = cancel
		r.Session.mu.Lock()
		r.Session.flights[j.Name] = f
		r.Session.mu.Unlock()
		r.flights.Go(func() {
			defer close(f.landed)
			defer cancel()
			f.outcome, f.err = r.produceInTurn(flying, j, d, f.emit)
		})
	case f.told:
		outcome := f.outcome
		outcome.Cached, outcome.Since = true, ""
		outcome.Why = []string{fmt.Sprintf("no edit has affected it since run %s", outcome.Result.Run)}
		return outcome, nil
	default:
		f.listen(r.emit)
	}
	defer f.listen(nil)
	select {
	case <-f.landed:
		f.told = true
		return f.outcome, f.err
	case <-ctx.Done():
		return job.Outcome{}, ctx.Err()
	}
}
