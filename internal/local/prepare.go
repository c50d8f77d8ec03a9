package local

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"sync"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/cache/shared"
	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/engine/hosts"
	"github.com/ingot-ci/ingot/engine/inputs"
	"github.com/ingot-ci/ingot/engine/preflight"
	"github.com/ingot-ci/ingot/engine/standalone"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// Prepare makes the run ready for Execute. It shows at once all problems that keep the jobs from running, and then
// fails with ErrMistakes.
func (r *Run) Prepare(ctx context.Context) error {
	chosen, err := r.State.Hosts(r.Options.Hosts)
	if err != nil {
		return err
	}
	r.engineOptions.Hosts = chosen

	return r.prepareHere(ctx, func(jobs []*pipeline.Job, given givenSecrets) pipeline.Problems {
		problems := preflight.CheckHost(jobs, r.engineOptions.Config, r.engineOptions.Hosts, r.engineOptions.SSHAgent)
		return append(problems, given.missing(jobs)...)
	})
}

// Forecast predicts what each of the run's Jobs would do. It starts no daemon, and needs no secrets.
func (r *Run) Forecast(ctx context.Context, events func(job.Event)) ([]engine.Forecast, error) {
	if err := r.prepareHere(ctx, assumeSecrets); err != nil {
		return nil, err
	}
	r.events.listen(events)
	return standalone.ForecastJobs(ctx, r.engineOptions)
}

// WriteLLB writes the run's steps as a BuildKit definition. It starts no daemon, and needs no secrets.
func (r *Run) WriteLLB(ctx context.Context, events func(job.Event), w io.Writer) error {
	if err := r.prepareHere(ctx, assumeSecrets); err != nil {
		return err
	}
	r.events.listen(events)
	return standalone.WriteLLB(ctx, r.engineOptions, w)
}

// assumeSecrets is the jobCheck of a run that executes nothing.
func assumeSecrets(jobs []*pipeline.Job, given givenSecrets) pipeline.Problems {
	given.assume(jobs)
	return nil
}

// Server is the server that will execute a run, as far as PrepareSubmission uses it.
type Server interface {
	// AddVars adds the vars of the server's project to those of a run. projectName is the name that the project has
	// on this machine.
	AddVars(ctx context.Context, projectName string, run *pipeline.Run) error
}

// PrepareSubmission fills in the run's Selection for a server. Like Prepare, it shows all problems at once.
func (r *Run) PrepareSubmission(ctx context.Context, server Server) error {
	if err := r.load(ctx); err != nil {
		return err
	}
	if r.Revision.Scope == cache.Fork {
		err := errors.New("this may be a fork's code, but a server would run it in the scope branch")
		return fault.Mistake(err, "run it here with --server '', or connect the repository to the server")
	}

	gathered, err := r.gather(ctx)
	if err != nil {
		return err
	}
	if err := server.AddVars(ctx, gathered.projectName(), r.Context); err != nil {
		return err
	}
	// No secret counts as missing, because a server has secrets of its own.
	return r.selectJobs(ctx, gathered, func(jobs []*pipeline.Job, _ givenSecrets) pipeline.Problems {
		return preflight.CheckFleet(jobs)
	})
}

// prepareHere completes the engine's options for a run that uses this machine's caches.
func (r *Run) prepareHere(ctx context.Context, check jobCheck) error {
	r.configureEngine()
	if err := r.load(ctx); err != nil {
		return err
	}
	gathered, err := r.gather(ctx)
	if err != nil {
		return err
	}
	if err := r.selectJobs(ctx, gathered, check); err != nil {
		return err
	}

	r.engineOptions.Lock = r.Loaded.Lock
	r.engineOptions.Source = r.Source
	r.engineOptions.Vars = r.Context.Vars
	r.engineOptions.Secrets = r.Secrets
	r.engineOptions.History = sync.OnceValues(func() (inputs.History, error) { return r.Revision.History(ctx) })
	r.engineOptions.Namespace = cache.Namespace{
		Project: gathered.projectName(),
		Scope:   cmp.Or(r.Revision.Scope, cache.Local),
	}
	// A rebuild reuses, stores and signs nothing.
	if r.original != nil {
		return nil
	}

	r.engineOptions.Namespace.Fork, err = r.forkID(ctx)
	if err != nil {
		return err
	}
	if err := r.startAttesting(ctx, gathered.sharing); err != nil {
		return err
	}
	return r.openSharedCache(gathered.sharing)
}

// configureEngine fills in the engine's options that depend only on the run's options, hosts and settings.
func (r *Run) configureEngine() {
	r.engineOptions.ID = r.State.id
	r.engineOptions.Home = r.State.Home
	r.engineOptions.Blobs = r.State.Blobs
	r.engineOptions.Events = r.events.emit
	r.engineOptions.SSHAgent = os.Getenv("SSH_AUTH_SOCK")
	r.engineOptions.Platform = r.Options.Platform
	r.engineOptions.NoCache = r.Options.NoCache
	r.engineOptions.Cold = r.Options.Cold
	r.engineOptions.Locked = r.Options.Locked
	r.engineOptions.Push = r.Options.Push

	r.engineOptions.Config = r.State.Config
	r.engineOptions.Config.AllowPrivileged = r.Options.AllowPrivileged || r.State.Config.AllowPrivileged
	r.engineOptions.Config.Parallel = parallelJobs(r.Options.Parallel, r.State.Config, r.engineOptions.Hosts)
}

// parallelJobs returns how many jobs a run executes at a time. asked is the user's number for this run, or 0.
func parallelJobs(asked int, config home.Config, chosen []home.Host) int {
	if asked != 0 {
		return asked
	}
	if hosts.OnlyLocal(chosen) {
		return config.Parallel
	}
	// With remote hosts, each host's slots limit the jobs, so the run needs no limit of its own. An explicit setting of
	// parallel still limits the whole run, unless this machine is one of the hosts. In that case the setting is only
	// this machine's number of slots.
	usesThisMachine := slices.ContainsFunc(chosen, func(host home.Host) bool { return host.Address == hosts.Local })
	if config.ParallelSet && !usesThisMachine {
		return config.Parallel
	}
	return math.MaxInt
}

// openSharedCache gives the engine the shared cache, if the run has one.
func (r *Run) openSharedCache(options shared.Options) error {
	if options.Address == "" {
		return nil
	}
	if r.Loaded.Parsed.Name() == "" && r.engineOptions.Namespace.Project == r.Project.Root {
		r.display.Notice("the pipeline has no `name:` and its folder no git remote, " +
			"so only a checkout at this same path shares its cache")
	}

	options.Namespace = r.engineOptions.Namespace
	options.Events = r.events.emit
	opened, err := shared.Open(options)
	if err != nil {
		return err
	}
	r.engineOptions.Shared = opened
	return nil
}
