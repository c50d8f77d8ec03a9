package cli

import (
	"context"
	"crypto/rand"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/remote"
)

// This file has the commands that start, follow and stop a run on a server.

func (a *app) startCommand() *cli.Command {
	return &cli.Command{
		Name:        "start",
		Usage:       "Have a server run a branch or a tag of the project's repository",
		ArgsUsage:   "[JOB...]",
		Description: "Example: ingot start --ref main -p channel=stable",
		Action:      a.start,
		Flags: append(followFlags(),
			projectFlag(),
			paramFlag(),
			&cli.StringFlag{Name: "ref", Usage: "run the branch or tag `NAME`, and not the default branch"},
			&cli.BoolFlag{Name: "no-cache", Usage: "execute every step, and reuse none"},
			&cli.BoolFlag{Name: "cold", Usage: "as --no-cache, and start with empty cache mounts"},
		),
	}
}

func (a *app) attachCommand() *cli.Command {
	return &cli.Command{
		Name:        "attach",
		Usage:       "Show a server's run from its start, and exit as it does",
		ArgsUsage:   "RUN",
		Description: "Ctrl-C leaves the run going.\n\nExample: ingot attach 20260102-150405-000abcde -o out",
		Flags:       followFlags(),
		Action:      a.attach,
	}
}

func (a *app) rerunCommand() *cli.Command {
	return &cli.Command{
		Name:      "rerun",
		Usage:     "Run again the jobs of a server's run that did not pass, and those that follow them",
		ArgsUsage: "RUN",
		Description: "The new run has the same files, vars and images.\n\n" +
			"Example: ingot rerun 20260102-150405-000abcde",
		Action: a.rerun,
		Flags: append(followFlags(),
			&cli.StringFlag{
				Name:  "job",
				Usage: "execute only the job `NAME`, with all its steps, on what its needs have made",
			},
			&cli.BoolFlag{
				Name:  "no-cache",
				Usage: "execute every step of those jobs, or of all jobs if the run has passed",
			},
			&cli.BoolFlag{Name: "cold", Usage: "as --no-cache, and start with empty cache mounts"},
		),
	}
}

func (a *app) cancelCommand() *cli.Command {
	return &cli.Command{
		Name:        "cancel",
		Usage:       "Stop a server's run",
		ArgsUsage:   "RUN",
		Description: "Example: ingot cancel 20260102-150405-000abcde",
		Flags:       serverFlags(),
		Action: callAction(1, api.Cancel, func(cmd *cli.Command) (api.RunRef, error) {
			return api.RunRef{Run: cmd.Args().First()}, nil
		}),
	}
}

func (a *app) start(ctx context.Context, cmd *cli.Command) error {
	params, err := assignments(cmd, "param")
	if err != nil {
		return err
	}
	request := api.StartRequest{
		GitRef:     api.GitRef{ProjectRef: projectOf(cmd), Ref: cmd.String("ref")},
		Nonce:      rand.Text(),
		Jobs:       cmd.Args().Slice(),
		Parameters: params,
		NoCache:    cmd.Bool("no-cache"),
		Cold:       cmd.Bool("cold"),
	}
	return a.startAndFollow(ctx, cmd, func(client *api.Client) (api.Accepted, error) {
		return remote.Call(ctx, client, api.Start, request)
	})
}

func (a *app) attach(ctx context.Context, cmd *cli.Command) error {
	if err := wantArgs(cmd, 1, 1); err != nil {
		return err
	}
	return a.startAndFollow(ctx, cmd, func(*api.Client) (api.Accepted, error) {
		return api.Accepted{Run: cmd.Args().First()}, nil
	})
}

func (a *app) rerun(ctx context.Context, cmd *cli.Command) error {
	if err := wantArgs(cmd, 1, 1); err != nil {
		return err
	}
	request := api.RerunRequest{
		RunRef:  api.RunRef{Run: cmd.Args().First()},
		Nonce:   rand.Text(),
		Job:     cmd.String("job"),
		NoCache: cmd.Bool("no-cache"),
		Cold:    cmd.Bool("cold"),
	}
	return a.startAndFollow(ctx, cmd, func(client *api.Client) (api.Accepted, error) {
		return remote.Call(ctx, client, api.Rerun, request)
	})
}
