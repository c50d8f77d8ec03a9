package standalone

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/cache/shared"
	"github.com/ingot-ci/ingot/cache/why"
	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/engine/hosts"
	"github.com/ingot-ci/ingot/engine/inspect"
	"github.com/ingot-ci/ingot/engine/runner"
	"github.com/ingot-ci/ingot/engine/sandbox/selector"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/store/budget"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// trimInterval is the least time between two trims of a home's store by the command.
const trimInterval = time.Hour

// executor is the engine.Executor that executes jobs on the run's hosts. It connects to the hosts when it first needs
// one, so a run whose jobs are all cached starts no daemon.
type executor struct {
	options *Options
	// lifetime is the context of the connections to the hosts.
	lifetime   context.Context
	events     *eventSink
	cache      *cache.Cache
	executions *why.Executions
	uploads    *shared.Uploads
	sandboxes  *selector.Selector
	// isRebuild makes the runners reuse and store nothing.
	isRebuild bool

	connectOnce sync.Once
	// pool is nil until connect has been called.
	pool *hosts.Pool
}

// connect returns the run's hosts.
func (e *executor) connect() *hosts.Pool {
	e.connectOnce.Do(func() {
		e.pool = hosts.Open(e.lifetime, hosts.Options{
			Hosts:   e.options.Hosts,
			Home:    e.options.Home,
			Config:  e.options.Config,
			Blobs:   e.options.Blobs,
			Notice:  e.events.notice,
			Examine: slices.ContainsFunc(e.options.Plan.Jobs(), runsOnDevice),
		})
		e.noticeUnreachable()
	})
	return e.pool
}

func runsOnDevice(j *pipeline.Job) bool {
	return slices.ContainsFunc(inspect.Values(j.RunsOn), hosts.IsDevice)
}

// noticeUnreachable names the unreachable hosts that the run continues without. If it can reach none, the run's error
// says so.
func (e *executor) noticeUnreachable() {
	isReachable := func(host *hosts.Host) bool { return host.Err == nil }
	if !slices.ContainsFunc(e.pool.Hosts, isReachable) {
		return
	}
	for _, host := range e.pool.Hosts {
		if !isReachable(host) {
			e.events.notice(fmt.Sprintf("going on without %s, which cannot be reached: %v", host.Name, host.Err))
		}
	}
}

func (e *executor) Check(needs []hosts.Requirements) error {
	for _, need := range needs {
		if err := e.connect().Check(need); err != nil {
			return err
		}
	}
	return e.lifetime.Err()
}

// Refusal refuses host jobs, which only a server's agents execute.
func (*executor) Refusal(j *pipeline.Job) *job.Failure {
	if inspect.IsHostJob(j) {
		return &job.Failure{Message: inspect.HostJobRefusal}
	}
	return nil
}

// Fetch brings a job's artifacts and images into the store. A result from the shared cache comes without its large
// blobs, which are downloaded only if a job that executes reads them.
func (e *executor) Fetch(ctx context.Context, task *engine.Task) error {
	sharedCache := e.options.Shared
	for _, step := range task.Spec.Steps {
		for _, handover := range step.Artifacts {
			if err := sharedCache.FetchDeferred(ctx, "the artifacts of "+handover.Job, handover.Archive); err != nil {
				return err
			}
		}
	}
	for _, image := range task.Images {
		var layers []digest.Digest
		for _, layer := range image.Layers {
			layers = append(layers, layer.Digest)
		}
		if err := sharedCache.FetchDeferred(ctx, "the image "+image.Ref.String(), layers...); err != nil {
			return err
		}
		if err := image.Pull(); err != nil {
			return err
		}
	}
	return nil
}

// newRunner returns a runner for one job of the run.
func (e *executor) newRunner(emit func(job.Event)) *runner.Runner {
	return &runner.Runner{
		Run:          e.options.ID,
		Blobs:        e.options.Blobs,
		Cache:        e.cache,
		Cold:         e.options.Cold,
		Rebuild:      e.isRebuild,
		Events:       emit,
		Secrets:      e.options.Secrets,
		SSHAgent:     e.options.SSHAgent,
		HostLoopback: e.options.Config.HostLoopback,
		Shared:       e.options.Shared,
	}
}

// Execute executes a job on a host that fits it. If that host is lost, the job starts again on another, unless it may
// have had side effects.
func (e *executor) Execute(ctx context.Context, task *engine.Task) (job.Outcome, error) {
	jobRunner := e.newRunner(task.Emit)
	jobRunner.NoCache = task.NoCache
	// If the user has asked for a shell in one job, the jobs before it open none when they fail.
	if e.options.Shell == "" || task.Shell {
		jobRunner.Terminal = e.options.Terminal
	}

	// If noteSideEffect is set, the job's traffic to the outside waits until it has been called. The note only decides
	// whether the job may start again on another host, so with a single host the function stays nil.
	var hasConnected atomic.Bool
	var noteSideEffect func() error
	if len(e.options.Hosts) > 1 {
		noteSideEffect = func() error {
			hasConnected.Store(true)
			return nil
		}
	}

	request := e.requestFor(task)
	for {
		slot, err := e.connect().Acquire(ctx, request)
		if err != nil {
			return job.Outcome{}, err
		}
		if slot.Address != hosts.Local || len(e.options.Hosts) > 1 {
			request.Waiting("on "+slot.Name, true)
		}
		outcome, err := e.executeOn(ctx, slot, jobRunner, task, noteSideEffect)
		isLost, cause := slot.Lost(err)
		slot.Release()
		if !isLost || ctx.Err() != nil {
			return outcome, err
		}

		markStepsLost(outcome.Result.Steps)
		// A lost host cannot say whether a step with side effects has begun.
		if task.Spec.HasEffects() || hasConnected.Load() || task.Shell {
			const warning = "it may have had side effects, and so is not run again on another host"
			outcome.Warnings = append(outcome.Warnings, warning)
			return outcome, cause
		}
		if noOtherHost := e.pool.Check(request.Requirements); noOtherHost != nil {
			return outcome, cause
		}
		request.Waiting(cause.Error()+"; moving to another", true)
	}
}

// requestFor returns a job's request for a host. Among several hosts it prefers the one where the job last executed,
// whose caches are warm.
func (e *executor) requestFor(task *engine.Task) hosts.Request {
	name := task.Spec.Name
	request := hosts.Request{
		Requirements: task.Requirements,
		CriticalPath: task.CriticalPath,
		Holder:       cas.HolderOf(e.options.ID, name),
		Waiting: func(reason string, slow bool) {
			task.Emit(job.Waiting{Job: name, Reason: reason, Slow: slow})
		},
	}
	if len(e.options.Hosts) > 1 {
		request.LastHost = e.executions.LastHost(name)
	}
	return request
}

// executeOn executes a job on the host of a slot.
func (e *executor) executeOn(
	ctx context.Context,
	slot *hosts.Slot,
	jobRunner *runner.Runner,
	task *engine.Task,
	noteSideEffect func() error,
) (job.Outcome, error) {
	abort, stop := e.withAbort(slot.Life())
	defer stop()
	return jobRunner.Execute(slot.Context, runner.Task{
		Spec:           task.Spec,
		Sandbox:        e.sandboxes.Select(task.Spec, slot.Client, ""),
		Host:           slot.Name,
		Archives:       task.Archives,
		Source:         task.Source,
		Shell:          task.Shell,
		Abort:          abort,
		NoteSideEffect: noteSideEffect,
		Witness:        e.witness(ctx, task, slot.Host),
	})
}

// withAbort returns a context that ends with its parent, or when the user aborts the run.
func (e *executor) withAbort(parent context.Context) (ctx context.Context, stop func()) {
	if e.options.Abort == nil {
		return parent, func() {}
	}
	ctx, cancel := context.WithCancel(parent)
	stopWatching := context.AfterFunc(e.options.Abort, cancel)
	return ctx, func() {
		stopWatching()
		cancel()
	}
}

// markStepsLost corrects the status of the steps that the loss of their host has cancelled.
func markStepsLost(steps []job.StepResult) {
	for i := range steps {
		if steps[i].Status == job.Canceled {
			steps[i].Status = job.Lost
		}
	}
}

// witness returns the function that signs a job's execution on a host, or nil if the run signs nothing.
func (e *executor) witness(ctx context.Context, task *engine.Task, host *hosts.Host) runner.Witness {
	if e.options.Attestor == nil {
		return nil
	}
	circumstances := attest.ExecutionDetails{
		Started:     time.Now(),
		Environment: task.Spec.Sandbox.Environment,
		BuildMounts: task.Provenance.UsesBuildMounts(ctx),
		Needs:       task.Provenance.Needs,
		Images:      task.Provenance.Images,
	}
	// The host describes itself while the job runs, as it may be lost by the time the job ends.
	description := make(chan evidence.Host, 1)
	go func() { description <- host.Describe(ctx) }()

	return e.options.Attestor.Witness(ctx, task.Spec, func() attest.ExecutionDetails {
		circumstances.Host = <-description
		circumstances.HostLoopback = host.SharesNetwork()
		return circumstances
	})
}

// close waits for the run's uploads, and releases its hosts. None of the run's jobs may be running.
func (e *executor) close() {
	e.uploads.Finish()
	e.sandboxes.Release()

	hasConnected := e.pool != nil
	if hasConnected {
		// The hosts must delete each filesystem that may hold a secret. The filesystems of a rebuild are deleted too,
		// as nothing will reuse them.
		discard := len(e.options.Secrets) > 0 || e.isRebuild
		e.pool.Close(e.lifetime, discard)
	}

	storeMayHaveGrown := hasConnected || e.options.Shared != nil
	if storeMayHaveGrown && !e.usesOwnDaemon() && e.lifetime.Err() == nil {
		e.trimStore()
	}
}

// usesOwnDaemon reports whether the home's own daemon is among the hosts that the run has connected to.
func (e *executor) usesOwnDaemon() bool {
	isLocal := func(host *hosts.Host) bool { return host.Address == hosts.Local }
	return e.pool != nil && slices.ContainsFunc(e.pool.Hosts, isLocal)
}

// trimStore keeps the home's store within its budget. The home's daemon does this for the runs that use it.
func (e *executor) trimStore() {
	trims := cas.NewNotes[time.Time](e.options.Blobs, "trimmed.v1")
	last, _ := trims.Get("")
	if time.Since(last).Abs() <= trimInterval {
		return
	}
	if err := trims.Set("", time.Now()); err != nil {
		return
	}
	disk := budget.Disk{Store: e.options.Blobs}
	_, _ = disk.Trim(e.lifetime, budget.Policy{Limit: e.options.Config.DiskBudget})
}
