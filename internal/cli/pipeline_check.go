package cli

import (
	"cmp"
	"context"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/cli/report/human"
	"github.com/ingot-ci/ingot/internal/local"
)

func (a *app) checkCommand() *cli.Command {
	return &cli.Command{
		Name:  "check",
		Usage: "Report every mistake in the pipeline",
		Description: "It needs no daemon and no secrets, " +
			"and a network only for a git include that is not here yet.\n\n" +
			"Example: ingot check",
		Flags:  []cli.Flag{paramFlag(), offlineFlag()},
		Action: a.check,
	}
}

func (a *app) check(ctx context.Context, cmd *cli.Command) error {
	if err := wantArgs(cmd, 0, 0); err != nil {
		return err
	}
	here, err := findProject(cmd)
	if err != nil {
		return err
	}
	options, err := loadOptions(cmd)
	if err != nil {
		return err
	}
	loaded, err := local.Load(ctx, here, options)
	if err != nil {
		return err
	}
	sourceErr := loaded.Check(ctx)

	display := a.display(cmd)
	display.keepsReports = true
	display.ProjectFound(ctx, here.Root)
	display.showProblems(loaded)
	if err := cmp.Or(loaded.Err(), sourceErr); err != nil {
		return err
	}
	return a.printf("%s is valid: %s\n", here.Name(), human.Count(len(loaded.Parsed.Jobs()), "job"))
}
