// Package standalone runs a plan without a server. It is the engine's Backend for a run on the user's machine: results
// come from the home's store and from a shared cache, jobs execute on the home's daemon or on other build hosts, and
// concurrency groups are locks in the store.
//
// A watch (Session) and a rebuild (Options.Rebuild) each replace some parts of that Backend.
//
// This package is not stable: only pipeline and job keep their exported names.
package standalone

import (
	"context"
	"io"
	"sync"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/cache/shared"
	"github.com/ingot-ci/ingot/cache/why"
	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/engine/jobspec"
	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/engine/sandbox/selector"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// sharedLookups is how many results a run looks up at a time if it has a shared cache, whose answers take a round trip.
const sharedLookups = 16

// Options describes a run without a server.
type Options struct {
	engine.Options

	Home   home.Home
	Config home.Config
	// Hosts holds the build hosts. If it is empty, jobs execute on the home's own daemon.
	Hosts []home.Host
	// Shared is nil for a run without a shared cache.
	Shared *shared.Cache

	// Secrets holds a value for each secret of the jobs that is not optional.
	Secrets map[string]string
	// SSHAgent is the socket that jobs with `ssh` get.
	SSHAgent string
	// Vars holds the vars with which the plan's jobs were bound.
	Vars map[string]string
	// Arrival is the run's sequence number, which decides which run is the newer in a concurrency group.
	Arrival cache.Arrival

	// Terminal gets a shell in each step that fails, or only in the job that Shell names. It may be nil.
	Terminal sandbox.Terminal
	// Abort kills the jobs of a cancelled run when it ends, before they have cleaned up. It may be nil.
	Abort context.Context

	// Session is nil unless the run is one of a watch.
	Session *Session
	// Rebuild is nil unless the run reproduces an earlier run, in which case it reuses and stores nothing. The map
	// holds the original outcome of each job that is left out. Those jobs have a Skip in the plan.
	Rebuild map[string]job.Outcome
}

// Run runs the jobs of a plan, as engine.Run does. Unless the run is cancelled, Run waits for its uploads to the
// shared cache. No event is emitted after Run has returned.
func Run(ctx context.Context, options Options) ([]job.Outcome, error) {
	r := newRun(ctx, options)
	outcomes, err := engine.Run(ctx, r.engineOptions, r.backend)
	r.close(ctx)

	for i := range outcomes {
		outcomes[i] = r.present(outcomes[i])
	}
	// The user may have cancelled the run while it waited for its uploads.
	if ctx.Err() != nil {
		return outcomes, ctx.Err()
	}
	return outcomes, err
}

// ForecastJobs says what Run would do with each job, as engine.ForecastJobs does. It starts no daemon.
func ForecastJobs(ctx context.Context, options Options) ([]engine.Forecast, error) {
	r := newRun(ctx, options)
	return engine.ForecastJobs(ctx, r.engineOptions, r.backend)
}

// WriteLLB writes the steps of all jobs as one definition, as engine.WriteLLB does. It starts no daemon.
func WriteLLB(ctx context.Context, options Options, w io.Writer) error {
	r := newRun(ctx, options)
	return engine.WriteLLB(ctx, r.engineOptions, r.backend, w)
}

// run is the engine's arguments for one run, and the resources behind them.
type run struct {
	engineOptions engine.Options
	backend       engine.Backend

	events   *eventSink
	session  session
	results  *results
	executor *executor
	// present returns an outcome as the user is to see it.
	present func(job.Outcome) job.Outcome
}

func newRun(ctx context.Context, options Options) *run {
	events := &eventSink{listener: options.Events}
	session := newSession(&options, events)
	lifetime := session.Lifetime(ctx)
	store := cache.New(options.Blobs, options.Namespace)
	executions := why.Open(options.Blobs, options.Namespace)
	uploads := shared.NewUploads(lifetime)

	executor := &executor{
		options:    &options,
		lifetime:   lifetime,
		events:     events,
		cache:      store,
		executions: executions,
		uploads:    uploads,
		sandboxes:  selector.New(lifetime, uploads),
	}
	results := &results{
		options:    &options,
		cache:      store,
		executions: executions,
		uploads:    uploads,
		newRunner:  executor.newRunner,
	}
	r := &run{
		engineOptions: options.Options,
		events:        events,
		session:       session,
		results:       results,
		executor:      executor,
		present:       func(outcome job.Outcome) job.Outcome { return outcome },
		backend: engine.Backend{
			Results:    results,
			Executor:   executor,
			Gate:       openGate{},
			Groups:     newGroups(&options, store, session.arrival),
			Secrets:    jobspec.GivenSecrets(options.Secrets),
			Registry:   registry{Store: options.Images, shared: options.Shared},
			Session:    session,
			Executions: executions,
			Parallel:   options.Config.Parallel,
			Downloads:  options.Config.Downloads,
		},
	}
	r.engineOptions.Events = r.emit
	if options.Shared != nil {
		r.backend.ParallelLookups = sharedLookups
	}
	if options.Rebuild != nil {
		r.makeRebuild(options.Rebuild)
	}
	return r
}

// emit passes an event of the engine on to the user.
func (r *run) emit(event job.Event) {
	if ended, ok := event.(job.Ended); ok {
		event = job.Ended{Outcome: r.present(ended.Outcome)}
	}
	r.events.emit(event)
}

// close ends the run's events, and releases its hosts as soon as none of its jobs is running.
func (r *run) close(ctx context.Context) {
	if ctx.Err() == nil && r.session.isIdle() {
		if summary := r.results.finishUploads(); summary != "" {
			r.events.notice(summary)
		}
	}
	r.events.close()
	r.session.afterJobs(ctx, r.executor.close)
}

// eventSink passes events to a listener, one at a time, until it is closed. In a watch, work that a run has begun can
// go on after the run's listener has gone.
type eventSink struct {
	mu       sync.Mutex
	listener func(job.Event)
}

func (s *eventSink) emit(event job.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listener(event)
}

func (s *eventSink) notice(message string) { s.emit(job.Notice{Message: message}) }

func (s *eventSink) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listener = func(job.Event) {}
}

// openGate is the engine.Gate of a run without a server. It admits every job, as environments have their rules and
// their approvers on a server.
type openGate struct{}

func (openGate) Admit(context.Context, *pipeline.Job) (*job.Failure, error) { return nil, nil }

// registry is the engine.Registry of a run without a server. The user's own credentials decide what it may do.
type registry struct {
	*images.Store
	shared *shared.Cache
}

// PreparePush downloads the layers of an image whose result has come from the shared cache.
func (r registry) PreparePush(ctx context.Context, name string, image *job.Image, _ images.Ref) error {
	return r.shared.FetchAllDeferred(ctx, name, &job.Result{Image: image})
}
