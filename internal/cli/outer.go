package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v3"
	"golang.org/x/term"

	"github.com/ingot-ci/ingot/internal/cli/outer"
	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/internal/source/gitrepo"
	"github.com/ingot-ci/ingot/job"
)

// This file joins a command to the CI system that it runs inside.

const outerSwitch = "INGOT_OUTER_CI"

// guardOutput keeps all that a command prints from being taken for an outer system's commands.
// That holds in any folder, as the log is the same.
func (a *app) guardOutput(root *cli.Command) (finish func()) {
	if !outer.Present(os.Getenv) {
		return func() {}
	}
	screen := a.screen
	a.guard = outer.NewGuard(screen.Writer, outer.Text)
	a.screen = report.NewScreen(a.guard)
	root.ErrWriter = a.screen
	results := outer.NewGuard(io.Discard, outer.Text)
	guardResults := func(cmd *cli.Command) error {
		format := outer.Text
		switch {
		case !slices.Contains([]string{"", "auto", "off"}, os.Getenv(outerSwitch)):
			return fault.Mistake(fmt.Errorf("%s cannot be %q", outerSwitch, os.Getenv(outerSwitch)),
				"choose from auto, off")
		case opensShell(cmd) && term.IsTerminal(int(a.stdin.Fd())):
			// Someone has logged in to the runner.
			a.screen = screen
			a.guard = nil
			return nil
		case cmd.Name == "dial-stdio" || cmd.Name == "completion":
			return nil
		case cmd.Bool("llb"):
			format = outer.Binary
		case cmd.Bool("json") || cmd.Name == "schema":
			format = outer.JSON
		}
		results = outer.NewGuard(a.stdout, format)
		a.stdout = results
		return nil
	}
	var install func(*cli.Command)
	install = func(cmd *cli.Command) {
		if action := cmd.Action; action != nil {
			cmd.Action = func(ctx context.Context, cmd *cli.Command) error {
				if err := guardResults(cmd); err != nil {
					return err
				}
				return action(ctx, cmd)
			}
		}
		for _, sub := range cmd.Commands {
			install(sub)
		}
	}
	install(root)
	return func() { results.Close() }
}

func opensShell(cmd *cli.Command) bool { return cmd.Name == "shell" || cmd.Bool("debug") }

// buildOf returns the build that has checked a project out, or nil. path leads from the checkout's top to root.
func buildOf(ctx context.Context, root string) (build *outer.Build, path string) {
	build = outer.Find(os.Getenv, root)
	if build == nil || os.Getenv(outerSwitch) == "off" {
		return nil, ""
	}
	repo := gitrepo.Open(ctx, root)
	if repo == nil {
		// Some checkouts are only files. In one that is not, this is a folder that git ignores.
		if _, err := os.Lstat(filepath.Join(build.Workspace, ".git")); err == nil {
			return nil, ""
		}
		path, _ = filepath.Rel(build.Workspace, root)
		return build, filepath.ToSlash(path)
	}
	top, path := repo.Top()
	if top == build.Workspace {
		return build, path
	}
	// A workspace may hold several repositories.
	if head, err := repo.Head(ctx); err == nil &&
		(head == build.Commit || build.Pull != nil && head == build.Pull.Head) {
		return build, path
	}
	return nil, ""
}

// outerReport returns nil unless the project is an outer system's checkout.
func (a *app) outerReport(ctx context.Context, root string) *report.Outer {
	if a.guard == nil {
		return nil
	}
	build, path := buildOf(ctx, root)
	if build == nil {
		return nil
	}
	return &report.Outer{
		Log:     outer.Log{Build: build, Guard: a.guard},
		Root:    root,
		Path:    path,
		Secrets: secret.Masked(nil),
	}
}

// join finds the outer system once the project is known. A run of a server may be followed from outside any.
func (a *app) join(ctx context.Context, w *work) {
	root := w.here.Root
	if root == "" {
		root = resolve(w.cmd.String("directory"))
	}
	a.outer = a.outerReport(ctx, root)
	if a.outer != nil && !w.dry {
		if err := a.outer.ClearJUnit(); err != nil {
			a.warn(fmt.Sprintf("cannot remove the reports of an earlier build: %v", err))
		}
	}
}

func (a *app) maskForOuter(secrets map[string]string) {
	if a.outer != nil {
		a.outer.Secrets = secret.Masked(slices.Collect(maps.Values(secrets)))
	}
}

func (a *app) warn(message string) {
	a.screen.Quiet().Handle(job.Notice{Message: message, Warning: true})
}

// tellOuter hands a run that has ended to the outer system. Nothing here fails the run.
func (a *app) tellOuter(ctx context.Context, w *work, summary report.Summary) {
	if a.outer == nil {
		return
	}
	if tree := w.options.Source; tree != nil {
		a.outer.Sources = func(base string) (files []string) {
			tree.Filter(tree.All(), func(file string) bool {
				if path.Base(file) == base {
					files = append(files, file)
				}
				return false
			})
			return files
		}
	}
	for _, outcome := range summary.Record.Jobs {
		err := a.outer.LeaveJUnit(w.state.blobs, outcome, func(reports *job.Bundle) error {
			if w.server != nil {
				return w.server.Fetch(ctx, reports.Listing.Digest, reports.Archive.Digest)
			}
			return w.options.Shared.FetchDeferred(ctx, "the reports of "+outcome.Name, reports.Listing.Digest,
				reports.Archive.Digest)
		})
		if err != nil && !errors.Is(err, context.Canceled) {
			a.warn(fmt.Sprintf("cannot leave the JUnit reports of job %s: %v", outcome.Name, err))
		}
	}
	a.outer.Failures(summary)
	if err := a.outer.Summarize(a.outer.Markdown(summary)); err != nil {
		a.warn(fmt.Sprintf("cannot write the summary for %s: %v", a.outer.System, err))
	}
}
