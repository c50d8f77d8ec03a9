package runner

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"slices"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/job"
)

const shellScript = `if command -v bash >/dev/null; then exec bash; else exec sh; fi`

// debug opens a shell in the filesystem that a failed step has left.
func (e *execution) debug(ctx context.Context, index int, failure string) error {
	if e.folder != nil {
		e.warn("--debug opens no shell in a host job")
		return nil
	} else if e.stock != nil {
		e.warn("--debug opens no shell on a stock BuildKit daemon")
		return nil
	}
	_, err := e.shell(ctx, index,
		fmt.Sprintf("job %s: %s. This shell has its files, variables and services; `exit` lets the run go on.",
			e.Spec.Name, e.masked.Mask(failure)))
	return err
}

// shellOnly opens a shell as the job's first step that sees all its files, and runs no step.
func (e *execution) shellOnly(ctx context.Context) error {
	chosen := -1
	for i := range e.Spec.Steps {
		step := &e.Spec.Steps[i]
		if err := e.prepareSource(ctx, step); err != nil {
			return err
		}
		e.chain = e.chain.AddFiles(step, e.settings(""))
		if step.Image != "" && (chosen < 0 || step.Source != "" || len(step.Artifacts) > 0 || len(step.Services) > 0) {
			chosen = i
		}
	}
	if chosen < 0 {
		return fault.Mistake(fmt.Errorf("job %s has no step to open a shell in", e.Spec.Name),
			"a job with `image: {job: NAME}` runs in the image that a build makes")
	}
	if services := e.allServices(); len(services) > 0 {
		if err := e.startServices(ctx, services); err != nil || e.outcome.Status != job.Passed {
			return err
		}
	}
	code, err := e.shell(ctx, chosen,
		fmt.Sprintf("job %s: this shell has its files, variables and services. None of its steps has run.",
			e.Spec.Name))
	if code != 0 {
		e.fail(job.Failure{Message: fmt.Sprintf("the shell exited with code %d", code)})
	}
	return err
}

// shell is one more execution of a step, with another script, so it differs from
// that step in nothing else. What it does is dropped, except in cache mounts.
func (e *execution) shell(ctx context.Context, index int, greeting string) (code int, err error) {
	step := e.Spec.Steps[index]
	step.Run = shellScript
	step.Shell = []string{"/bin/sh"}
	// The step's files have arrived already.
	step.Source = ""
	step.History = ""
	step.GitIndex = ""
	step.Folders = ""
	step.Artifacts = nil
	// No one knows with which variables its user will build.
	if err := e.noteBuilder(rand.Text()); err != nil {
		return 0, err
	}
	session, err := e.Terminal.Open(ctx, greeting)
	if err != nil {
		return 0, err
	}
	defer session.Close()

	request := e.watchRequest(index, &step)
	request.Interactive = true
	request.Terminal = session.IsTerminal
	request.Env = slices.Concat(session.Env, request.Env)
	settings := e.settings(request.Execution)
	settings.Once = true
	e.timeout.Store(math.MaxInt32)
	err = e.Daemon.Watch(ctx, request, session.Input, func(report daemon.StepReport) error {
		e.started = true
		if report.Exit != nil {
			code = report.Exit.Code
		}
		_, err := session.Write(report.Output)
		return err
	}, func() error {
		_, err := e.reference(ctx, e.chain.Run(&step, settings))
		return err
	})
	if err == nil {
		return code, nil
	}
	failure, err := setupFailure(&step, err)
	if failure != nil {
		e.warn("there is no shell: " + failure.Message)
		return 1, nil
	}
	return code, err
}
