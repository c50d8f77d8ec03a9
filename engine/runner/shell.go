package runner

import (
	"context"
	"errors"
	"fmt"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/job"
)

// debug opens a shell in the filesystem that a failed step has left.
func (a *attempt) debug(ctx context.Context, index int, failure string) error {
	greeting := fmt.Sprintf("job %s: %s. This shell has its files, variables and services; `exit` lets the run go on.",
		a.spec.Name, a.job.Masked.Mask(failure))
	_, err := a.openShell(ctx, index, greeting)
	if noShell, ok := errors.AsType[*sandbox.NoShellError](err); ok {
		a.Warn("--debug opens no shell " + noShell.Where)
		return nil
	}
	return err
}

// openShellOnly runs no step. It brings in the files of all steps, starts all services, and opens a shell.
func (a *attempt) openShellOnly(ctx context.Context) error {
	var services []job.Service
	for i := range a.spec.Steps {
		s, err := a.beginStep(ctx, i)
		if err != nil {
			return err
		}
		s.sandbox.Skip()
		services = append(services, s.spec.Services...)
	}
	index, found := stepForShell(a.spec)
	if !found {
		return fault.Mistake(fmt.Errorf("job %s has no step to open a shell in", a.spec.Name),
			"a job with `image: {job: NAME}` runs in the image that a build makes")
	}
	if len(services) > 0 {
		if err := a.startServices(ctx, services); err != nil || a.hasFailed() {
			return err
		}
	}

	greeting := fmt.Sprintf("job %s: this shell has its files, variables and services. None of its steps has run.",
		a.spec.Name)
	code, err := a.openShell(ctx, index, greeting)
	if code != 0 {
		a.Fail(job.Failure{Message: fmt.Sprintf("the shell exited with code %d", code)})
	}
	return err
}

// stepForShell returns the job's first step with an image that sees all the job's files and services.
func stepForShell(spec *job.Spec) (index int, found bool) {
	for i, step := range spec.Steps {
		addsSomething := step.Source != "" || len(step.Artifacts) > 0 || len(step.Services) > 0
		if step.Image != "" && (!found || addsSomething) {
			index = i
			found = true
		}
	}
	return index, found
}

// openShell opens a shell that is like the step at an index in all but its script, and returns its exit code.
func (a *attempt) openShell(ctx context.Context, index int, greeting string) (code int, err error) {
	return a.sandbox.Shell(ctx, sandbox.Shell{
		Step:     index,
		Exported: a.exportedTo(&a.spec.Steps[index]),
		Terminal: a.terminal,
		Greeting: greeting,
		Started:  func() { a.anyProcessStarted = true },
	})
}
