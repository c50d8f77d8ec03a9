package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/cli/report/human"
	"github.com/ingot-ci/ingot/internal/fleet/remote"
	"github.com/ingot-ci/ingot/internal/local"
)

// machineFlags holds the flags of `run` that say how this machine executes jobs, and so do not go with a server.
var machineFlags = []string{
	"watch", "debug", "host", "tls", "parallel", "allow-privileged", "shared-cache", "sign-key", "trust-key", "scope",
	"fork", "offline",
}

func (a *app) runCommand() *cli.Command {
	own := []cli.Flag{
		&cli.BoolFlag{Name: "push", Usage: "push the images that the pipeline wants pushed"},
		&cli.BoolFlag{Name: "debug", Usage: "open a shell in each step that fails"},
		&cli.BoolFlag{Name: "watch", Usage: "after each edit, run again what it affects"},
		&cli.StringFlag{Name: "trace", Usage: "write a timeline for Perfetto to `FILE`"},
	}
	flags := slices.Concat(resultFlags(), own, selectionFlags(), executionFlags(), serverFlags())
	return &cli.Command{
		Name:      "run",
		Usage:     "Run jobs and the jobs that they need",
		ArgsUsage: "[JOB...]",
		Description: "Without a name, it runs every job that is not manual and has no environment.\n\n" +
			"Example: ingot run test -o out",
		Flags:  append(flags, projectFlag()),
		Action: a.run,
	}
}

func (a *app) run(ctx context.Context, cmd *cli.Command) error {
	if cmd.String("server") != "" {
		return a.runOnServer(ctx, cmd)
	}
	if cmd.Bool("watch") {
		return a.watch(ctx, cmd)
	}
	options, err := runOptions(cmd)
	if err != nil {
		return err
	}
	return a.runHere(ctx, cmd, options)
}

// runHere prepares and executes a run on this machine's hosts.
func (a *app) runHere(ctx context.Context, cmd *cli.Command, options local.Options) error {
	display := a.display(cmd)
	run, err := local.Open(options, display)
	if err != nil {
		return err
	}
	defer run.Close()

	if err := run.Prepare(ctx); err != nil {
		return err
	}
	return display.execute(ctx, run)
}

// watch runs again after each edit, until it is interrupted.
func (a *app) watch(ctx context.Context, cmd *cli.Command) error {
	for _, flag := range []string{"commit", "debug"} {
		if cmd.IsSet(flag) {
			return usageError(cmd, fmt.Errorf("--watch does not go with --%s", flag))
		}
	}
	options, err := runOptions(cmd)
	if err != nil {
		return err
	}

	display := a.display(cmd)
	return local.Watch{
		Options: options,
		Display: display,
		Execute: display.execute,
		Ended:   func(err error) { _ = a.conclude(ctx, withHelpHint(cmd, err)) },
		Edited:  a.screen.Edited,
	}.Run(ctx)
}

// runOnServer submits the working tree to a server, and follows the run.
func (a *app) runOnServer(ctx context.Context, cmd *cli.Command) error {
	if i := slices.IndexFunc(machineFlags, cmd.IsSet); i >= 0 {
		const format = "--%s does not go with a server, which decides where and how jobs run; " +
			"--server '' runs them here"
		return usageError(cmd, fmt.Errorf(format, machineFlags[i]))
	}
	options, err := runOptions(cmd)
	if err != nil {
		return err
	}
	display := a.display(cmd)
	run, err := local.Open(options, display)
	if err != nil {
		return err
	}
	defer run.Close()

	client, err := dial(ctx, cmd)
	if err != nil {
		return err
	}
	server := remote.NewServer(client, run.State.Blobs, cmd.String("project"))
	if err := run.PrepareSubmission(ctx, server); err != nil {
		return err
	}
	if err := run.Outputs.Open(run.Project.Root); err != nil {
		return err
	}
	shown, err := display.forRun(run)
	if err != nil {
		return err
	}

	accepted, err := server.Submit(ctx, run, a.announceUpload)
	if err != nil {
		return err
	}
	if len(accepted.Problems) > 0 {
		return display.showRefusal(run.Loaded.Parsed, accepted)
	}
	submitted, err := server.Submitted(accepted.Run, run.Selection)
	if err != nil {
		return err
	}
	return shown.follow(ctx, followed{Run: submitted, state: run.State, project: run.Project, outputs: run.Outputs})
}

// announceUpload mentions an upload that is large enough to keep the user waiting.
func (a *app) announceUpload(size int64) {
	const noticeable = 1 << 20
	if size >= noticeable {
		a.screen.Notice(fmt.Sprintf("sending %s to the server", human.Size(size)))
	}
}
