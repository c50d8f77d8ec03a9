package cli

import (
	"context"
	"crypto/rand"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

// This file has the commands for a run that a server has accepted.

func followFlags() []cli.Flag {
	return slices.Concat(resultFlags(), []cli.Flag{progressFlag()}, serverFlags())
}

func (a *app) startCommand() *cli.Command {
	return &cli.Command{
		Name: "start", Usage: "Have a server run a branch or a tag of the project's repository", ArgsUsage: "[JOB...]",
		Description: "Example: ingot start --ref main -p channel=stable", Action: a.start,
		Flags: append(followFlags(), projectFlag(), paramFlag(),
			&cli.StringFlag{Name: "ref", Usage: "run the branch or tag `NAME`, and not the default branch"},
			&cli.BoolFlag{Name: "no-cache", Usage: "execute every step, and reuse none"},
			&cli.BoolFlag{Name: "cold", Usage: "as --no-cache, and start with empty cache mounts"}),
	}
}

func (a *app) attachCommand() *cli.Command {
	return &cli.Command{
		Name: "attach", Usage: "Show a server's run from its start, and exit as it does", ArgsUsage: "RUN",
		Description: "Ctrl-C leaves the run going.\n\nExample: ingot attach 20260102-150405-000abcde -o out",
		Flags:       followFlags(), Action: a.attach,
	}
}

func (a *app) rerunCommand() *cli.Command {
	return &cli.Command{
		Name:        "rerun",
		Usage:       "Run again the jobs of a server's run that did not pass, and those that follow them",
		ArgsUsage:   "RUN",
		Description: "The new run has the same files, vars and images.\n\nExample: ingot rerun 20260102-150405-000abcde",
		Action:      a.rerun,
		Flags: append(followFlags(),
			&cli.StringFlag{
				Name:  "job",
				Usage: "execute only the job `NAME`, with all its steps, on what its needs have made",
			},
			&cli.BoolFlag{
				Name:  "no-cache",
				Usage: "execute every step of those jobs, or of all jobs if the run has passed",
			},
			&cli.BoolFlag{Name: "cold", Usage: "as --no-cache, and start with empty cache mounts"}),
	}
}

func (a *app) cancelCommand() *cli.Command {
	return &cli.Command{
		Name:        "cancel",
		Usage:       "Stop a server's run",
		ArgsUsage:   "RUN",
		Description: "Example: ingot cancel 20260102-150405-000abcde",
		Flags:       serverFlags(),
		Action: calling(1, api.Cancel,
			func(cmd *cli.Command) (api.RunRef, error) { return api.RunRef{Run: cmd.Args().First()}, nil }),
	}
}

func (a *app) attach(ctx context.Context, cmd *cli.Command) error {
	if err := wantArgs(cmd, 1, 1); err != nil {
		return err
	}
	return a.startAndFollow(ctx, cmd,
		func(*api.Client) (api.Accepted, error) { return api.Accepted{Run: cmd.Args().First()}, nil })
}

func (a *app) rerun(ctx context.Context, cmd *cli.Command) error {
	if err := wantArgs(cmd, 1, 1); err != nil {
		return err
	}
	request := api.RerunRequest{RunRef: api.RunRef{Run: cmd.Args().First()}, Nonce: rand.Text(), Job: cmd.String("job")}
	request.NoCache = cmd.Bool("no-cache")
	request.Cold = cmd.Bool("cold")
	return a.startAndFollow(ctx, cmd,
		func(client *api.Client) (api.Accepted, error) { return api.Rerun.Insist(ctx, client, briefly, request) })
}

func (a *app) start(ctx context.Context, cmd *cli.Command) (err error) {
	request := api.StartRequest{
		RefOf: api.RefOf{ProjectRef: projectOf(cmd), Ref: cmd.String("ref")},
		Nonce: rand.Text(),
		Jobs:  cmd.Args().Slice(),
	}
	request.NoCache = cmd.Bool("no-cache")
	request.Cold = cmd.Bool("cold")
	request.Parameters, err = assignments(cmd, "param")
	if err != nil {
		return err
	}
	return a.startAndFollow(ctx, cmd,
		func(client *api.Client) (api.Accepted, error) { return api.Start.Insist(ctx, client, briefly, request) })
}

// startAndFollow shows the run that begin names. Unless the command is `attach`, that is its own.
func (a *app) startAndFollow(
	ctx context.Context,
	cmd *cli.Command,
	begin func(*api.Client) (api.Accepted, error),
) error {
	if err := checkProgress(cmd); err != nil {
		return err
	}
	w, err := openWork(cmd)
	if err != nil {
		return err
	}
	defer w.close()
	// Outside a project, the run is only shown.
	w.here, _ = findProject(cmd)
	a.join(ctx, w)
	w.out = newOutput("-o", cmd.String("output"))
	w.evidence = newOutput("--evidence", cmd.String("evidence"))
	if err := w.connect(ctx); err != nil {
		return err
	} else if err := w.openOutputs(); err != nil {
		return err
	}
	accepted, err := begin(w.server.Client)
	if err != nil {
		return w.server.Explain(err)
	} else if accepted.Run == "" {
		l := &loaded{}
		l.plan, _ = api.Definition{}.Load()
		return a.reportAnswer(l, accepted)
	}
	run, err := w.recall(ctx, accepted.Run)
	if err != nil {
		return err
	} else if run.Commit.Verified {
		a.screen.Notice("it is of " + describeRelease(run.Purpose, run.Commit))
	}
	return a.follow(ctx, w, accepted.Run, cmd.Name != "attach")
}
