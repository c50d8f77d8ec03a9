package cli

import (
	"context"

	"github.com/urfave/cli/v3"
)

func (a *app) shellCommand() *cli.Command {
	return &cli.Command{
		Name:      "shell",
		Usage:     "Open a shell in a job's container",
		ArgsUsage: "JOB",
		Description: "It runs the job's needs, and none of its steps. The shell has the job's files, variables,\n" +
			"caches and services. Only what it writes to a cache stays.\n\nExample: ingot shell test",
		Flags: workFlags(),
		Action: func(ctx context.Context, cmd *cli.Command) error {
			if err := wantArgs(cmd, 1, 1); err != nil {
				return err
			}
			return a.run(ctx, cmd)
		},
	}
}
