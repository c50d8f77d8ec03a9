package standalone

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/engine/inspect"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// session is an engine.Session, with what this package needs to know about the lifetime of a run's jobs.
type session interface {
	engine.Session
	// arrival returns the cache.Arrival with which the run's jobs join concurrency groups.
	arrival() cache.Arrival
	// isIdle reports whether no job is running. It is called after engine.Run has returned.
	isIdle() bool
	// afterJobs calls cleanUp once all jobs that the run has started have ended. ctx is the run's context.
	afterJobs(ctx context.Context, cleanUp func())
}

func newSession(options *Options, events *eventSink) session {
	if options.Session == nil {
		return singleRun{place: options.Arrival}
	}
	options.Session.setArrival(options.Arrival)
	return &watchRun{watch: options.Session, blobs: options.Blobs, secrets: options.Secrets, events: events}
}

// singleRun is the session of a run outside a watch. All its jobs have ended when engine.Run returns.
type singleRun struct {
	engine.SingleRun
	place cache.Arrival
}

func (s singleRun) arrival() cache.Arrival { return s.place }

func (singleRun) isIdle() bool { return true }

func (singleRun) afterJobs(_ context.Context, cleanUp func()) { cleanUp() }

// Session joins the runs of a watch, which follow each other as the source is edited. A job outlives the run that
// began it. The next run takes the job over, or cancels it if an edit has affected it. An unaffected job is not
// repeated, even if it has failed or always runs. One run at a time may use a Session.
type Session struct {
	ctx context.Context
	// unfinishedRuns counts the runs that have returned while some of their jobs go on.
	unfinishedRuns sync.WaitGroup

	mu sync.Mutex
	// jobs holds the job that was last started under each name.
	jobs map[string]*detachedJob
	// latestArrival is the latest run's sequence number for concurrency groups.
	latestArrival cache.Arrival
}

// NewSession returns a Session whose jobs end with the context.
func NewSession(ctx context.Context) *Session {
	return &Session{ctx: ctx, jobs: map[string]*detachedJob{}}
}

// Wait returns when no job is running. Until then, the caller must hold the runs' leases on the store.
func (s *Session) Wait() { s.unfinishedRuns.Wait() }

// Idle reports whether no job is running.
func (s *Session) Idle() bool { return len(s.runningJobs()) == 0 }

func (s *Session) runningJobs() map[string]*detachedJob {
	s.mu.Lock()
	defer s.mu.Unlock()
	running := maps.Clone(s.jobs)
	maps.DeleteFunc(running, func(_ string, detached *detachedJob) bool { return detached.hasEnded() })
	return running
}

func (s *Session) job(name string) *detachedJob {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.jobs[name]
}

func (s *Session) setJob(name string, detached *detachedJob) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.jobs[name] = detached
}

func (s *Session) setArrival(arrival cache.Arrival) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latestArrival = arrival
}

// watchRun is the session of one run in a watch.
type watchRun struct {
	watch   *Session
	blobs   *cas.Store
	secrets map[string]string
	events  *eventSink
	// started counts the running jobs that this run has started. They use this run's hosts.
	started sync.WaitGroup
}

// arrival returns the cache.Arrival of the latest run, which has taken over all jobs that are still running.
func (w *watchRun) arrival() cache.Arrival {
	w.watch.mu.Lock()
	defer w.watch.mu.Unlock()
	return w.watch.latestArrival
}

func (w *watchRun) isIdle() bool { return w.watch.Idle() }

// afterJobs does not wait if an edit has ended the run, as the next run is about to take the jobs over.
func (w *watchRun) afterJobs(ctx context.Context, cleanUp func()) {
	waitAndCleanUp := func() {
		w.started.Wait()
		cleanUp()
	}
	if ctx.Err() != nil {
		w.watch.unfinishedRuns.Go(waitAndCleanUp)
		return
	}
	waitAndCleanUp()
}

func (w *watchRun) Lifetime(context.Context) context.Context { return w.watch.ctx }

func (w *watchRun) Find(j *pipeline.Job, spec *job.Spec) (*job.Outcome, bool) {
	detached := w.find(j, spec)
	if detached == nil {
		return nil, false
	}
	if !detached.hasEnded() || detached.err != nil {
		return nil, true
	}
	return &detached.outcome, true
}

// find returns the job of an earlier run that this run can take over, or nil.
func (w *watchRun) find(j *pipeline.Job, spec *job.Spec) *detachedJob {
	detached := w.watch.job(j.Name)
	if detached == nil || detached.identity != w.identify(j, spec) {
		return nil
	}
	if !detached.hasEnded() {
		return detached
	}

	outcome := &detached.outcome
	if detached.err != nil || outcome.Status == job.Skipped {
		return nil
	}
	// Once a run has reported a job whose result was stored, later runs find that result through the cache, as they do
	// outside a watch.
	isStored := cache.Reusable(spec, outcome) && len(outcome.Warnings) == 0
	if detached.reported && isStored {
		return nil
	}
	if !w.blobs.Keep(outcome.Result.Blobs()...) {
		return nil
	}
	return detached
}

func (w *watchRun) Do(
	ctx context.Context,
	j *pipeline.Job,
	spec *job.Spec,
	emit func(job.Event),
	work engine.Work,
) (job.Outcome, error) {
	detached := w.find(j, spec)
	switch {
	case detached == nil:
		w.Cancel(func(name string) bool { return name == j.Name })
		detached = w.start(j, spec, emit, work)
	case detached.reported:
		return unaffected(detached.outcome), nil
	default:
		detached.events.attach(emit)
	}
	defer detached.events.detach()

	select {
	case <-detached.ended:
		detached.reported = true
		return detached.outcome, detached.err
	case <-ctx.Done():
		return job.Outcome{}, ctx.Err()
	}
}

// unaffected returns the outcome of a job that is not repeated, given the outcome that an earlier run has reported.
func unaffected(outcome job.Outcome) job.Outcome {
	outcome.Cached = true
	outcome.Since = ""
	outcome.Why = []string{fmt.Sprintf("no edit has affected it since run %s", outcome.Result.Run)}
	return outcome
}

// start does a job's work in a goroutine that ends with the Session, and not with the run.
func (w *watchRun) start(j *pipeline.Job, spec *job.Spec, emit func(job.Event), work engine.Work) *detachedJob {
	ctx, cancel := context.WithCancel(w.watch.ctx)
	detached := &detachedJob{identity: w.identify(j, spec), cancel: cancel, ended: make(chan struct{})}
	detached.events.attach(emit)
	w.watch.setJob(j.Name, detached)

	w.started.Go(func() {
		defer close(detached.ended)
		defer cancel()
		detached.outcome, detached.err = work(ctx, detached.events.emit)
	})
	return detached
}

func (w *watchRun) IsEdited(j *pipeline.Job, spec *job.Spec) bool {
	return w.watch.job(j.Name).identity.withoutArtifacts != w.identify(j, spec).withoutArtifacts
}

// Cancel waits for the cancelled jobs, as the jobs that replace them would otherwise find their cache mounts taken.
func (w *watchRun) Cancel(isObsolete func(name string) bool) {
	obsolete := w.watch.runningJobs()
	maps.DeleteFunc(obsolete, func(name string, detached *detachedJob) bool {
		return detached.hasEnded() || !isObsolete(name)
	})
	for name, detached := range obsolete {
		w.events.notice(fmt.Sprintf("canceled %s, which an edit made obsolete; waiting for it to stop", name))
		detached.cancel()
	}
	for _, detached := range obsolete {
		<-detached.ended
	}
}

// identity covers everything that can change a job's outcome. A key alone would not do, as a watch also keeps failures
// and pushes, which depend on time-outs, retries, tags and the values of secrets.
type identity struct {
	key job.Key
	// withoutArtifacts covers all of that but the artifacts of the job's needs.
	withoutArtifacts digest.Digest
}

func (w *watchRun) identify(j *pipeline.Job, spec *job.Spec) identity {
	digester := digest.SHA256.Digester()
	hash := digester.Hash()

	bare := *spec
	bare.Steps = slices.Clone(spec.Steps)
	for i, step := range spec.Steps {
		bare.Steps[i].Artifacts = nil
		_, _ = fmt.Fprint(hash, step.Name, step.Timeout, step.Retries)
		for _, secret := range step.Secrets {
			_, _ = fmt.Fprintf(hash, "%q", w.secrets[secret.Name])
		}
	}
	_, _ = fmt.Fprint(hash, bare.Key(), spec.Timeout, spec.Retries)
	if build := inspect.Build(j); build != nil {
		_, _ = fmt.Fprint(hash, build.Push, inspect.Values(build.Tags))
	}
	return identity{key: spec.Key(), withoutArtifacts: digester.Digest()}
}
