package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/cli/report/human"
	"github.com/ingot-ci/ingot/internal/cli/report/progress"
	"github.com/ingot-ci/ingot/internal/local"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// display shows a project's problems and runs, on the screen and to an outer CI system. It is a local.Display.
type display struct {
	*app
	cmd *cli.Command
	// outer is nil unless the project is the checkout of an outer CI system.
	outer *report.Outer
	// keepsReports is true for a command that runs nothing, and so leaves an earlier run's JUnit reports in place.
	keepsReports bool
}

func (a *app) display(cmd *cli.Command) *display { return &display{app: a, cmd: cmd} }

func (d *display) Notice(message string) { d.screen.Notice(message) }

func (d *display) warn(message string) {
	progress.Quiet(d.screen).Handle(job.Notice{Message: message, Warning: true})
}

// ProjectFound looks for the outer CI system whose checkout the project is.
func (d *display) ProjectFound(ctx context.Context, root string) {
	d.outer = d.findOuter(ctx, root)
	if d.outer == nil || d.keepsReports {
		return
	}
	if err := d.outer.ClearJUnit(); err != nil {
		d.warn(fmt.Sprintf("cannot remove the reports of an earlier build: %v", err))
	}
}

// Problems prints all that is wrong with a project, and from then on masks the secrets in everything that is sent to an
// outer CI system.
func (d *display) Problems(loaded *local.Loaded, secrets map[string]string) {
	if d.outer != nil {
		d.outer.Secrets = secret.ForLogs(slices.Collect(maps.Values(secrets)))
	}
	d.showProblems(loaded)
}

func (d *display) showProblems(loaded *local.Loaded) {
	problems := loaded.Problems.Sorted()
	report.PrintProblems(d.screen, loaded.Parsed, problems)
	if d.outer != nil {
		d.outer.Problems(problems)
	}
	if errors.Is(loaded.Err(), local.ErrMistakes) {
		_, _ = fmt.Fprintf(d.screen, "%s found\n", human.Count(problems.Errors(), "mistake"))
	}
}

// isLive reports whether progress is drawn in place. That cannot be forced in the log of an outer system.
func (d *display) isLive() bool {
	mode := d.cmd.String("progress")
	if mode == "plain" || mode == "quiet" {
		return false
	}
	return d.screen.IsTerminal() || (mode == "tty" && d.guard == nil)
}

// startProgress starts to show jobs in the form that --progress and the surroundings ask for.
func (d *display) startProgress(jobs []*pipeline.Job) progress.Display {
	names := make([]string, len(jobs))
	for i, j := range jobs {
		names[i] = j.Name
	}

	mode := d.cmd.String("progress")
	switch {
	case mode == "quiet":
		return progress.Quiet(d.screen)
	case d.isLive():
		return progress.Live(d.screen, names)
	case d.outer != nil && d.outer.System.Folds() && mode != "plain" && !opensShell(d.cmd):
		return progress.Folded(d.screen, names, d.outer.Fold)
	}
	return progress.Plain(d.screen, names)
}

func opensShell(cmd *cli.Command) bool { return cmd.Name == "shell" || cmd.Bool("debug") }
