// Package runner executes one job on one host.
package runner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/cache/shared"
	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// Runner executes the jobs of one run. It is safe for concurrent use.
type Runner struct {
	// Run is the run's id.
	Run   string
	Blobs *cas.Store
	Cache *cache.Cache
	// NoCache executes every step afresh.
	NoCache bool
	// Cold empties each cache mount before the run's first use of it.
	Cold bool
	// Rebuild executes every step with empty caches, skips those that may have side effects, and leaves no record.
	Rebuild bool
	// Secrets holds the run's secrets by name. A job gets only those of its Spec.
	Secrets map[string]string
	// SSHAgent is the socket that jobs with `ssh` get.
	SSHAgent string
	// HostLoopback lets jobs reach the host's loopback.
	HostLoopback bool
	// Terminal is the user's, where a failed step is to open a shell. Otherwise it is nil.
	Terminal sandbox.Terminal
	// Shared may be nil.
	Shared *shared.Cache
	Events func(job.Event)

	// flow is set in the copy that Execute makes for one job.
	flow *eventFlow
}

// Task is a job to execute. Its images and archives are in the store.
type Task struct {
	Spec *job.Spec
	// Sandbox is where the job runs.
	Sandbox
	// Host names the machine of the Sandbox.
	Host string
	// Archives maps each step's Source and History to the blob that holds it.
	Archives map[digest.Digest]archive.Files
	// Source identifies the whole of the run's source and its parameters, if the job has caches.
	Source digest.Digest
	// Shell runs no step, and opens a shell among all the job's files instead.
	Shell bool
	// Abort kills the job at once when it ends, as when its host is lost. It may be nil.
	Abort context.Context
	// Witness may be nil.
	Witness Witness
}

// Sandbox is where a job runs.
type Sandbox struct {
	// Daemon is nil for a host job.
	Daemon *daemon.Client
	// Folder is an existing folder, in which a host job makes its own and removes it again.
	Folder  string
	Uploads *shared.Uploads
	Lanes   *Lanes
}

// Witness adds evidence to the outcome of an execution, which may have ended in an error.
type Witness func(outcome *job.Outcome, err error) error

// Execute runs a job, and stores its result if it can be reused. A job that
// fails is an Outcome. An error means that the job has no verdict, and the
// Outcome then holds the steps that ended.
//
// The end of the context cancels the job. Its running step gets TERM, and those
// that always run still do, for at most Grace.
//
// A host job needs a process to itself: the end of a step kills all of that
// process's descendants.
func (r *Runner) Execute(ctx context.Context, task Task) (job.Outcome, error) {
	r = r.watchingEvents()
	lifetimes := newLifetimes(ctx, task.Abort)
	defer lifetimes.kill()
	outcome, err := r.attempts(lifetimes, task)
	if err == nil && outcome.Status == job.Passed {
		outcome.Outside = task.Spec.Outside(&outcome.Result)
	}
	if task.Witness != nil && (err == nil || len(outcome.Result.Steps) > 0) {
		err = cmp.Or(err, task.Witness(&outcome, err))
	}
	if err == nil && r.records(task) && cache.Reusable(task.Spec, &outcome) {
		err = r.Cache.Save(task.Spec, &outcome.Result)
	}
	if err != nil && ctx.Err() == nil && !task.Spec.Sandbox.Host {
		err = task.Daemon.Explain(ctx, explainSilence(findDamage(r.Blobs, err)))
		if strings.Contains(err.Error(), "is not allowed by build daemon") {
			err = fault.WithFix(err, "start buildkitd with --allow-insecure-entitlement for it")
		}
	}
	return outcome, err
}

// records is false where an execution has no bearing on the job's stored result.
func (r *Runner) records(task Task) bool {
	return !task.Shell && !r.Rebuild && !task.Spec.Sandbox.Host
}

func (r *Runner) attempts(lifetimes *lifetimes, task Task) (outcome job.Outcome, err error) {
	spec := task.Spec
	outcome.Result.Key = spec.Key()
	if r.records(task) {
		if err := r.Cache.Forget(outcome.Result.Key); err != nil {
			return outcome, err
		}
	}
	cacheIDs := map[string]string{}
	for _, mount := range spec.Sandbox.Caches {
		claim := r.claim(spec, fmt.Sprintf("the locked cache %q, which another job has", mount.Name))
		id, release, err := r.lockCache(lifetimes.life, task, mount, r.sharingGroup(task), claim)
		if err != nil {
			return outcome, err
		}
		defer release()
		cacheIDs[mount.Name] = id
	}

	var earlier []job.StepResult
	for attempt, restarted := 1, false; ; {
		e := r.newExecution(task, outcome.Result.Key, cacheIDs, attempt > spec.Retries)
		e.lifetimes = lifetimes
		err := e.run(lifetimes.life)
		outcome = e.outcome
		if len(e.offers) > 0 && err == nil {
			task.Uploads.Go(e.shareSteps)
		}
		outcome.Attempts = attempt
		outcome.Earlier = earlier
		switch {
		// Runs share the loading of an image or archive, which breaks if the run
		// that was sending it dies. Before any step has run, trying again is safe.
		case err != nil &&
			!e.isCanceled() && !e.started && !restarted && fault.Fix(err) == "" && !fault.IsDiskFull(err):
			restarted = true
		case err != nil || outcome.Status == job.Passed || e.lastAttempt:
			return outcome, err
		default:
			attempt++
			earlier = slices.Concat(earlier,
				slices.DeleteFunc(outcome.Result.Steps,
					func(s job.StepResult) bool { return s.Cached || s.Status == job.Skipped }))
			r.waiting(spec, fmt.Sprintf("%s; attempt %d of %d", outcome.Failure.Message, attempt, spec.Retries+1), true)
		}
	}
}

func (r *Runner) waiting(spec *job.Spec, reason string, slow bool) {
	r.Events(job.Waiting{Job: spec.Name, Reason: reason, Slow: slow})
}

// secretNames returns the names of the secrets that the steps get.
func secretNames(steps ...job.Step) []string {
	var names []string
	for _, step := range steps {
		for _, s := range step.Secrets {
			names = append(names, s.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (r *Runner) knownSecrets() []string {
	return slices.AppendSeq(daemon.OwnProxies().Passwords(), maps.Values(r.Secrets))
}

// masked returns what to hide in a job's logs and reports: its own secrets, and
// those of other jobs, which a cache could pass on. A short one of another job
// would only mangle this job's words.
func (r *Runner) masked(spec *job.Spec) *secret.Patterns {
	own := secretNames(spec.Steps...)
	values := daemon.OwnProxies().Passwords()
	for name, value := range r.Secrets {
		if len(value) >= secret.MinSought || slices.Contains(own, name) {
			values = append(values, value)
		}
	}
	return secret.Masked(values)
}
