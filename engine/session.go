package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache"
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
	// latest is the place of the latest run in concurrency groups.
	latest cache.Arrival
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
	identity identity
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

// identity is a job's key, and all else that could have made it end otherwise.
type identity struct {
	key job.Key
	// own leaves out the artifacts of its needs.
	own digest.Digest
}

func (r *run) identify(j *pipeline.Job, spec *job.Spec) identity {
	bare := *spec
	own := digest.SHA256.Digester()
	bare.Steps = slices.Clone(spec.Steps)
	for i, step := range spec.Steps {
		bare.Steps[i].Artifacts = nil
		_, _ = fmt.Fprint(own.Hash(), step.Name, step.Timeout, step.Retries)
		for _, secret := range step.Secrets {
			_, _ = fmt.Fprintf(own.Hash(), "%q", r.Secrets[secret.Name])
		}
	}
	_, _ = fmt.Fprint(own.Hash(), bare.Key(), spec.Timeout, spec.Retries)
	if build := buildOf(j); build != nil {
		_, _ = fmt.Fprint(own.Hash(), build.Push, values(build.Tags))
	}
	return identity{spec.Key(), own.Digest()}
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
	f.listener = listener
	if listener == nil {
		return
	}
	for _, event := range f.story {
		listener(event)
	}
	f.story = slices.DeleteFunc(f.story, func(event job.Event) bool {
		_, isOutput := event.(job.Output)
		return isOutput
	})
	f.unheard = 0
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
	if f == nil || f.identity != r.identify(j, spec) {
		return nil
	}
	if f.hasLanded() {
		stored := cache.Reusable(spec, &f.outcome) && len(f.outcome.Warnings) == 0
		if f.err != nil ||
			f.told && stored || f.outcome.Status == job.Skipped || !r.Blobs.Keep(f.outcome.Result.Blobs()...) {
			return nil
		}
	}
	return f
}

// isObsolete is false for a running job of which only its needs can tell. Its turn decides.
func (r *run) isObsolete(ctx context.Context, name string) bool {
	j := r.byName[name]
	if j == nil || j.Skip != "" || j.settled {
		return true
	} else if j.flight != nil || j.Deferred {
		return false
	}
	described, err := r.describe(ctx, j.Job, j.files)
	r.Session.mu.Lock()
	defer r.Session.mu.Unlock()
	return err == nil && r.Session.flights[name].identity.own != r.identify(j.Job, described.Spec).own
}

// cancelFlights ends some running jobs. It waits, or their successors would find the cache mounts taken.
func (r *run) cancelFlights(isObsolete func(name string) bool) {
	if r.Session == nil {
		return
	}
	r.Session.mu.Lock()
	flights := maps.Clone(r.Session.flights)
	r.Session.mu.Unlock()
	maps.DeleteFunc(flights, func(name string, f *flight) bool { return f.hasLanded() || !isObsolete(name) })
	for name, f := range flights {
		r.notice(fmt.Sprintf("canceled %s, which an edit made obsolete; waiting for it to stop", name))
		f.cancel()
	}
	for _, f := range flights {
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
		r.cancelFlights(func(name string) bool { return name == j.Name })
		f = &flight{identity: r.identify(j.Job, d.Spec), landed: make(chan struct{}), listener: r.emit}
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
		outcome.Cached = true
		outcome.Since = ""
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
