package cli

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/engine/preflight"
	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/source"
)

func (a *app) checkCommand() *cli.Command {
	return &cli.Command{
		Name:        "check",
		Usage:       "Report every mistake in the pipeline",
		Description: "It needs no daemon and no secrets, and a network only for a git include that is not here yet.\n\nExample: ingot check",
		Flags:       []cli.Flag{paramFlag(), offlineFlag()},
		Action:      a.check,
	}
}

func (a *app) check(ctx context.Context, cmd *cli.Command) error {
	if err := wantArgs(cmd, 0, 0); err != nil {
		return err
	}
	l, err := loadHere(ctx, cmd, loading{})
	if err != nil {
		return err
	}
	l.problems = append(l.problems, preflight.CheckHostJobs(l.plan.Jobs)...)
	tree, sourceErr := source.List(ctx, source.Options{Root: l.Root})
	if sourceErr == nil {
		l.checkSource(ctx, l.plan.Jobs, tree)
	}
	a.outer = a.outerReport(ctx, l.Root)
	if err := a.reportProblems(l); err != nil {
		return err
	}
	if sourceErr != nil {
		return sourceErr
	}
	_, err = fmt.Fprintf(a.stdout, "%s is valid: %s\n", l.Name(), report.Count(len(l.plan.Jobs), "job"))
	return err
}
