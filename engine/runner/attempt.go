package runner

import (
	"context"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/job"
)

// attempt is one attempt at a job. It is also the sandbox.Reporter for that attempt.
type attempt struct {
	*execution
	spec *job.Spec
	// isLast is true where a failure of this attempt is final.
	isLast bool
	// sandbox is set when run begins.
	sandbox sandbox.Attempt
	outcome job.Outcome

	// archives starts as the task's. It is replaced, never changed.
	archives map[digest.Digest]archive.Files
	// exported holds what the steps wrote to $INGOT_ENV. It is replaced, never changed.
	exported map[string]string
	// services holds the services that have been started and not yet stopped.
	services []*service
	// timeUsed is how long the steps have run and the services have taken to start. It counts towards the time-out.
	timeUsed time.Duration
	// anyProcessStarted is true once a step, a service or a shell has started.
	anyProcessStarted bool
	// unrepeatable is true once no later run can reproduce the attempt's filesystem from cached steps, for example
	// because a service has started or a step has had a side effect. From then on no step is reused or recorded.
	unrepeatable bool
}

// newAttempt returns the attempt with the given number, which counts from 1.
func (e *execution) newAttempt(key job.Key, number int) *attempt {
	spec := e.task.Spec
	return &attempt{
		execution:    e,
		spec:         spec,
		isLast:       number > spec.Retries || e.task.Shell,
		archives:     e.task.Archives,
		unrepeatable: e.job.Rebuild,
		outcome: job.Outcome{
			Name:   spec.Name,
			Status: job.Passed,
			Result: job.Result{Key: key, Run: e.job.Run, Host: e.job.Host},
		},
	}
}

// run runs the job's steps, and collects what they leave. The job's services run until run returns or life ends.
func (a *attempt) run(life context.Context, box sandbox.Attempt) error {
	a.sandbox = box
	defer a.stopServices(life)
	if a.task.Shell {
		return a.openShellOnly(a.contexts.work)
	}

	for i, step := range a.spec.Steps {
		err := a.runStep(a.contexts.forStep(step), i)
		if a.contexts.isCanceled() {
			a.cleanUp()
			return context.Canceled
		}
		if err != nil {
			return err
		}
	}

	a.stopServices(life)
	if err := a.noteLateConnections(a.contexts.work); err != nil {
		return err
	}
	return a.collect(a.contexts.work)
}

// hasFailed reports whether the attempt has failed.
func (a *attempt) hasFailed() bool { return a.outcome.Status != job.Passed }

// Fail implements sandbox.Reporter. The first failure stands.
func (a *attempt) Fail(failure job.Failure) {
	if a.hasFailed() {
		return
	}
	failure.Message = a.job.Masked.Mask(failure.Message)
	a.outcome.Status = job.Failed
	a.outcome.Failure = &failure
}

// Warn implements sandbox.Reporter.
func (a *attempt) Warn(message string) {
	a.outcome.Warnings = append(a.outcome.Warnings, a.job.Masked.Mask(message))
}

// NoteHostLoopback implements sandbox.Reporter.
func (a *attempt) NoteHostLoopback() { a.outcome.HostLoopback = true }

// holdsSecret reports whether masking would change a text.
func (a *attempt) holdsSecret(text string) bool { return a.job.Masked.Mask(text) != text }
