package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"

	"github.com/urfave/cli/v3"
	"golang.org/x/term"

	"github.com/ingot-ci/ingot/internal/cli/outer"
	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/cli/report/screen"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/local/revision"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/job"
)

// This file adapts a command's output to an outer CI system, which is another CI system in whose job Ingot runs.

// guardOutput keeps an outer CI system from interpreting the command's output as its own log commands. The guard
// applies whichever folder the command runs in, as all output goes to the system's log. The caller calls closeGuard
// after the command.
func (a *app) guardOutput(root *cli.Command) (closeGuard func()) {
	if !outer.Present(os.Getenv) {
		return func() {}
	}
	unguarded := a.screen
	a.guard = outer.NewGuard(unguarded.Writer, outer.Text)
	a.screen = screen.New(a.guard)
	root.ErrWriter = a.screen

	// The standard output is guarded only once the flags have said which format it has.
	var results *outer.Guard
	beforeEachAction(root, func(cmd *cli.Command) error {
		if err := checkOuterSwitch(); err != nil {
			return err
		}
		// A terminal means that someone has logged in to the runner, and no system reads the output.
		if opensShell(cmd) && term.IsTerminal(int(a.stdin.Fd())) {
			a.screen = unguarded
			a.guard = nil
			return nil
		}
		// These commands print for another program.
		if cmd.Name == "dial-stdio" || cmd.Name == "completion" {
			return nil
		}
		results = outer.NewGuard(a.stdout, resultFormat(cmd))
		a.stdout = results
		return nil
	})
	return func() {
		if results != nil {
			results.Close()
		}
	}
}

// beforeEachAction makes a command, and all commands below it, call a function before their actions.
func beforeEachAction(cmd *cli.Command, before func(*cli.Command) error) {
	action := cmd.Action
	cmd.Action = func(ctx context.Context, cmd *cli.Command) error {
		if err := before(cmd); err != nil {
			return err
		}
		return action(ctx, cmd)
	}
	for _, sub := range cmd.Commands {
		beforeEachAction(sub, before)
	}
}

func checkOuterSwitch() error {
	value := os.Getenv(revision.OuterSwitch)
	if value == "" || value == "auto" || value == "off" {
		return nil
	}
	return fault.Mistake(fmt.Errorf("%s cannot be %q", revision.OuterSwitch, value), "choose from auto, off")
}

// resultFormat returns the format of what a command prints on the standard output.
func resultFormat(cmd *cli.Command) outer.Format {
	switch {
	case cmd.Bool("llb"):
		return outer.Binary
	case cmd.Bool("json") || cmd.Name == "schema":
		return outer.JSON
	}
	return outer.Text
}

// findOuter returns the outer CI system whose checkout is the project at root, or nil if there is none.
func (a *app) findOuter(ctx context.Context, root string) *report.Outer {
	if a.guard == nil {
		return nil
	}
	build, pathInCheckout := revision.OuterBuild(ctx, root)
	if build == nil {
		return nil
	}
	return &report.Outer{
		Log:     outer.Log{Build: build, Guard: a.guard},
		Root:    root,
		Path:    pathInCheckout,
		Secrets: secret.ForLogs(nil),
	}
}

// tellOuter gives an outer system the JUnit reports, the failures and the summary of a run. It never fails the run.
func (d *runDisplay) tellOuter(ctx context.Context, summary report.Summary, fetch fetchReports) {
	if d.outer == nil {
		return
	}
	if d.source != nil {
		d.outer.Sources = d.filesNamed
	}

	for _, outcome := range summary.Record.Jobs {
		fetchOwn := func(reports *job.Bundle) error { return fetch(ctx, outcome.Name, reports) }
		err := d.outer.LeaveJUnit(d.blobs, outcome, fetchOwn)
		if err != nil && !errors.Is(err, context.Canceled) {
			d.warn(fmt.Sprintf("cannot leave the JUnit reports of job %s: %v", outcome.Name, err))
		}
	}
	d.outer.Failures(summary)
	if err := d.outer.Summarize(d.outer.Markdown(summary)); err != nil {
		d.warn(fmt.Sprintf("cannot write the summary for %s: %v", d.outer.System, err))
	}
}

// filesNamed returns the files of the run's source that have the given base name.
func (d *runDisplay) filesNamed(base string) []string {
	var files []string
	// Filter serves only to visit the files, so it keeps none.
	d.source.Filter(d.source.All(), func(file string) bool {
		if path.Base(file) == base {
			files = append(files, file)
		}
		return false
	})
	return files
}
