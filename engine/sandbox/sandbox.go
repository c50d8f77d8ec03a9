// Package sandbox defines where the steps of a job run.
//
// Package runner decides what happens in a job: which steps run, how often and for how long, and what is shown and
// stored. A Sandbox carries those decisions out. There are three, each in a package below this one:
//
//   - embedded runs containers in Ingot's own daemon;
//   - stock runs containers in a stock buildkitd;
//   - host runs processes directly on this machine.
//
// The runner uses the interfaces from the outside in, and calls one method at a time unless a comment says otherwise:
//
//	Sandbox.Reserve                    once for a job
//	  Reservation.Attempt              once for each attempt at the job
//	    Attempt.NewService             for each service that starts before the next step
//	    Attempt.BeginStep              for each step, in order
//	      Step.Skip, Build or Run      or nothing, if the step's StepCache reuses an earlier execution
//	    Attempt.Files                  to collect artifacts and reports
//	  Reservation.Release
//
// Every method keeps to one rule: a job.Failure is a verdict for which the pipeline is to blame, and an error means
// that there is no verdict.
//
// To add a sandbox, implement these interfaces in a new package, and return it from selector.Selector.Select. Package
// host is the example to follow, as it is the only sandbox that does not use BuildKit. Another kind of BuildKit daemon
// needs only a buildkit.Backend. docs/architecture.md lists what must change for jobs to reach a new sandbox.
//
// This package is not stable: only pipeline and job keep their exported names.
package sandbox

import (
	"context"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/job"
)

// Sandbox is a place where jobs run.
type Sandbox interface {
	// Results returns where the results of the sandbox's jobs are stored for reuse. That is the given cache if a job
	// can see nothing but what its key describes, and otherwise NoResults.
	Results(*cache.Cache) Results
	// Reserve takes what all attempts at a job share, such as its cache mounts. The reservation ends with the context
	// at the latest.
	Reserve(ctx context.Context, j *Job) (Reservation, error)
	// Explain replaces the error that has ended a job with its cause, where the sandbox can find one.
	Explain(ctx context.Context, j *Job, err error) error
}

// Results stores the results of jobs. *cache.Cache implements it.
type Results interface {
	// Forget drops the result under a key before the job executes again, so that an old pass is not reused if the new
	// execution fails. For single steps, see StepCache.Abandon and StepCache.Revoke.
	Forget(job.Key) error
	// Save stores the result of a job that has passed.
	Save(*job.Spec, *job.Result) error
}

// NoResults is the Results that stores nothing.
type NoResults struct{}

// Forget does nothing.
func (NoResults) Forget(job.Key) error { return nil }

// Save does nothing.
func (NoResults) Save(*job.Spec, *job.Result) error { return nil }

// Reservation is a job's hold on a Sandbox.
type Reservation interface {
	// Attempt sets up a fresh Attempt, calls use with it, and tears it down. It returns the error of use unchanged.
	// The context outlasts a cancel of the job, for the steps that clean up; its end kills whatever still runs. The
	// context that use gets also ends if the sandbox loses the attempt.
	Attempt(ctx context.Context, reporter Reporter, use func(context.Context, Attempt) error) error
	// Release ends the reservation.
	Release()
}

// Reporter adds what a sandbox has learned to the outcome of an attempt.
type Reporter interface {
	// Warn adds a warning. Secrets in the message are masked.
	Warn(message string)
	// Fail fails the job for a cause that lies in none of its steps.
	Fail(job.Failure)
	// NoteHostLoopback records that the job's containers can reach the loopback of their machine.
	NoteHostLoopback()
}

// Attempt is one attempt at a job: a filesystem that the steps change in turn, a network, and services.
type Attempt interface {
	// BeginStep returns the step at an index of the job's Spec. Archives maps the step's Source and Extras to blobs.
	// After a cancel, a step that has not started may be begun a second time.
	BeginStep(ctx context.Context, index int, archives map[digest.Digest]archive.Files) (Step, error)
	// NewService prepares a service that the later steps can reach by its name.
	NewService(ctx context.Context, spec *job.Service) (Service, error)
	// Connections returns what the job has connected to outside itself since the last call.
	Connections(ctx context.Context) (Connections, error)
	// Files returns the filesystem as the steps so far have left it.
	Files(ctx context.Context) (Filesystem, error)
	// Shell opens an interactive shell in that filesystem, and returns its exit code. No later step sees what the shell
	// writes, except in cache mounts. A sandbox that has no shells returns a *NoShellError.
	Shell(ctx context.Context, shell Shell) (code int, err error)
}

// Connections lists the hosts outside a job to which it has connected. If a sandbox cannot rule out a connection, it
// must report job.UnknownHost, since a step that reports none may be reused.
type Connections struct {
	BySteps, ByServices []job.Host
}
