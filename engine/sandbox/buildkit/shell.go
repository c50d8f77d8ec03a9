package buildkit

import (
	"context"
	"crypto/rand"
	"math"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/solve"
	"github.com/ingot-ci/ingot/job"
)

const (
	shellScript = `if command -v bash >/dev/null; then exec bash; else exec sh; fi`
	// noTimeout is a number of seconds that no shell reaches, and that every implementation of sleep accepts.
	noTimeout = math.MaxInt32
)

// Shell is one more execution of a step, with another script, so it differs from that step in nothing else. The attempt
// does not move on to the filesystem that the shell leaves.
func (a *attempt) Shell(ctx context.Context, shell sandbox.Shell) (int, error) {
	spec := asShell(a.job.Spec.Steps[shell.Step])
	execution := job.Execution(rand.Text())
	a.timeout.Store(noTimeout)

	code, err := a.driver.Interact(ctx, Shell{
		Request: a.watchRequest(shell.Step, execution, shell.Exported),
		OpenTerminal: func() (*sandbox.TerminalSession, error) {
			if err := a.mounts.NoteShell(); err != nil {
				return nil, err
			}
			return shell.Terminal.Open(ctx, shell.Greeting)
		},
		Solve: func() error {
			_, err := solve.Chain(ctx, a.gateway, a.position.chain.Run(spec, a.settings(execution, true)))
			return err
		},
		Started: shell.Started,
	})
	if err == nil {
		return code, nil
	}

	failure, err := explainSetup(spec, err)
	if failure != nil {
		a.reporter.Warn("there is no shell: " + failure.Message)
		return 1, nil
	}
	return code, err
}

// asShell returns a copy of a step that runs a shell, and adds no files, as the step's own have arrived already.
func asShell(step job.Step) *job.Step {
	step.Run = shellScript
	step.Shell = []string{"/bin/sh"}
	step.Source = ""
	step.History = ""
	step.GitIndex = ""
	step.Folders = ""
	step.Artifacts = nil
	return &step
}
