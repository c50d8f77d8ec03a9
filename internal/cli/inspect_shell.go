package cli

import (
	"context"
	"slices"

	"github.com/urfave/cli/v3"
)

func (a *app) shellCommand() *cli.Command {
	return &cli.Command{
		Name:      "shell",
		Usage:     "Open a shell in a job's container",
		ArgsUsage: "JOB",
		Description: "It runs the job's needs, and none of its steps. The shell has the job's files, variables,\n" +
			"caches and services. Only what it writes to a cache stays.\n\nExample: ingot shell test",
		Flags:  slices.Concat(selectionFlags(), executionFlags()),
		Action: a.shell,
	}
}

func (a *app) shell(ctx context.Context, cmd *cli.Command) error {
	if err := wantArgs(cmd, 1, 1); err != nil {
		return err
	}
	options, err := runOptions(cmd)
	if err != nil {
		return err
	}
	options.Shell = true
	return a.runHere(ctx, cmd, options)
}
