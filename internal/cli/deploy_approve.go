package cli

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

func (a *app) approveCommand() *cli.Command {
	return a.decisionCommand("approve", "Let a fork's run, or a deployment, go ahead")
}

func (a *app) rejectCommand() *cli.Command {
	return a.decisionCommand("reject", "Stop a fork's run, or a deployment, that waits for approval")
}

// decisionCommand returns the command approve or reject.
func (a *app) decisionCommand(name, usage string) *cli.Command {
	comment := &cli.StringFlag{Name: "comment", Aliases: []string{"m"}, Usage: "record `TEXT` with the decision"}
	return &cli.Command{
		Name:        name,
		Usage:       usage,
		ArgsUsage:   "RUN [JOB]",
		Description: "Example: ingot " + name + " 20260102-150405-000abcde",
		Flags:       append(serverFlags(), comment),
		Action:      a.decide,
	}
}

func (a *app) decide(ctx context.Context, cmd *cli.Command) error {
	if err := wantArgs(cmd, 1, 2); err != nil {
		return err
	}
	decision := api.Decision{
		JobRef:  api.JobRef{RunRef: api.RunRef{Run: cmd.Args().First()}, Job: cmd.Args().Get(1)},
		Reject:  cmd.Name == "reject",
		Comment: cmd.String("comment"),
	}
	if _, err := call(ctx, cmd, api.Decide, decision); err != nil {
		return err
	}
	a.screen.Notice(fmt.Sprintf("that is recorded; `ingot attach %s` follows the run", decision.Run))
	return nil
}
