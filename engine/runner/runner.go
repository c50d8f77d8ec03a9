// Package runner executes one job on one host.
package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/platforms"
	buildkit "github.com/moby/buildkit/client"
	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/moby/buildkit/session"
	"github.com/moby/buildkit/session/secrets"
	"github.com/moby/buildkit/session/secrets/secretsprovider"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/cas"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/internal/stepcall"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate"
)

// Runner executes the jobs of one run. It is safe for concurrent use.
type Runner struct {
	// Run is the run's id.
	Run string
	// Daemon may be nil for a run that only replays.
	Daemon *daemon.Client
	Blobs  *cas.Store
	Cache  *cache.Cache
	// NoCache executes every step afresh.
	NoCache bool
	// Secrets holds the run's secrets by name. A job gets only those of its Spec.
	Secrets map[string]string
	// Masked is hidden in logs and reports.
	Masked *secret.Patterns
	Events func(job.Event)
}

// Task is a job to execute. Its image and archives are in the store.
type Task struct {
	Spec *job.Spec
	// Archives maps each step's Source to the blob that holds it.
	Archives map[digest.Digest]digest.Digest
	// Source identifies the whole of the run's source, if the job has caches.
	Source digest.Digest
}

// execution is one job on its way through BuildKit.
type execution struct {
	*Runner
	Task
	outcome  job.Outcome
	cacheIDs map[string]string
	// used is how long the job's steps have run, which counts towards its time-out.
	used time.Duration
	// timeout is the seconds that the current step has, for BuildKit to read.
	timeout atomic.Int64
	// started is true once any step's process has.
	started bool

	gateway gateway.Client
	chain   translate.Chain
	// last is the latest step's execution, and files the filesystem that it left.
	last  job.Execution
	files gateway.Reference
}

// Execute runs a job, and stores its result if it can be reused. A job that
// fails is an Outcome. An error means that the job has no verdict, and the
// Outcome then holds the steps that ended.
func (r *Runner) Execute(ctx context.Context, task Task) (job.Outcome, error) {
	e := &execution{Runner: r, Task: task, cacheIDs: map[string]string{}}
	e.outcome = job.Outcome{Name: task.Spec.Name, Status: job.Passed, Result: job.Result{Key: task.Spec.Key(), Run: r.Run}}
	err := e.run(ctx)
	if err == nil && e.outcome.Status == job.Passed {
		err = r.Cache.Save(task.Spec, &e.outcome.Result)
	}
	if err != nil && ctx.Err() == nil {
		err = r.Daemon.Explain(ctx, findDamage(r.Blobs, err))
	}
	return e.outcome, err
}

func (e *execution) run(ctx context.Context) error {
	if err := e.Cache.Forget(e.outcome.Result.Key); err != nil {
		return err
	}
	for _, mount := range e.Spec.Sandbox.Caches {
		lock, err := e.lockCache(ctx, mount)
		if err != nil {
			return err
		}
		defer lock.Release()
	}
	err := e.build(ctx)
	// Runs share the loading of an image or archive, which breaks if the run
	// that was sending it dies. Before any step has run, trying again is safe.
	if err != nil && ctx.Err() == nil && !e.started && fault.Fix(err) == "" && !fault.IsDiskFull(err) {
		err = e.build(ctx)
	}
	return err
}

// lockCache picks the volume for a cache. Jobs with the same source share one.
// A run of other source gets another for as long as they overlap, or each
// would take the other's outputs for its own.
func (e *execution) lockCache(ctx context.Context, mount job.Cache) (*daemon.Lock, error) {
	name := e.Cache.Namespace().Name("cache", e.Spec.Sandbox.Platform, mount.Name)
	request := daemon.LockRequest{Name: name}
	if !mount.Locked {
		request.Group = e.Source.String()
	}
	lock, err := e.Daemon.Lock(ctx, request, func() { e.waiting(fmt.Sprintf("waiting for the locked cache %q", mount.Name), true) })
	if err == nil {
		e.cacheIDs[mount.Name] = digest.FromString(name + strconv.Itoa(lock.Lane)).Encoded()
	}
	return lock, err
}

func (e *execution) waiting(reason string, slow bool) {
	e.Events(job.Waiting{Job: e.Spec.Name, Reason: reason, Slow: slow})
}

func (e *execution) build(ctx context.Context) error {
	options := buildkit.SolveOpt{
		// BuildKit's own history would only repeat Ingot's, slowly.
		Internal:  true,
		OCIStores: map[string]content.Store{stepcall.Store: offeredBlobs{e.Blobs}},
		Session:   []session.Attachable{secretsprovider.NewSecretProvider(e)},
	}
	var jobErr error
	_, err := e.Daemon.BuildKit.Build(ctx, options, "ingot", func(ctx context.Context, client gateway.Client) (*gateway.Result, error) {
		e.gateway, e.chain, e.last = client, translate.Start(e.Spec), ""
		jobErr = e.runSteps(ctx)
		return gateway.NewResult(), nil
	}, nil)
	if jobErr != nil {
		return jobErr
	}
	return err
}

func (e *execution) runSteps(ctx context.Context) error {
	if err := e.checkPlatform(); err != nil {
		return err
	}
	e.files = nil
	for i := 0; i < len(e.Spec.Steps) && e.outcome.Status == job.Passed; i++ {
		if err := e.step(ctx, i); err != nil {
			return err
		}
	}
	if e.files == nil {
		return nil
	}
	if err := e.collectReports(ctx); err != nil || e.outcome.Status != job.Passed {
		return err
	}
	return e.collectArtifacts(ctx)
}

func (e *execution) checkPlatform() error {
	wanted, err := platforms.Parse(e.Spec.Sandbox.Platform)
	if err != nil {
		return err
	}
	for _, worker := range e.gateway.BuildOpts().Workers {
		for _, offered := range worker.Platforms {
			if platforms.Only(offered).Match(wanted) {
				return nil
			}
		}
	}
	return fault.WithFix(errors.New("this machine cannot run "+e.Spec.Sandbox.Platform),
		"install an emulator, as with `sudo apt-get install qemu-user-static`, or choose another platform with --platform")
}

// fail ends the job with a verdict against it.
func (e *execution) fail(failure job.Failure) {
	failure.Message = e.Masked.Mask(failure.Message)
	e.outcome.Status, e.outcome.Failure = job.Failed, &failure
}

func (e *execution) warn(message string) {
	e.outcome.Warnings = append(e.outcome.Warnings, e.Masked.Mask(message))
}

// ownSecrets returns the names of the secrets that the job's steps get.
func (e *execution) ownSecrets() []string {
	var names []string
	for _, step := range e.Spec.Steps {
		for _, s := range step.Secrets {
			names = append(names, s.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// GetSecret answers the daemon when it starts a step.
func (e *execution) GetSecret(_ context.Context, id string) ([]byte, error) {
	switch {
	case id == stepcall.TimeoutSecret:
		return strconv.AppendInt(nil, e.timeout.Load(), 10), nil
	case slices.Contains(e.ownSecrets(), id):
		return []byte(e.Secrets[id]), nil
	}
	return nil, secrets.ErrNotFound
}
