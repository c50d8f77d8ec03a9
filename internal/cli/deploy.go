package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/opencontainers/go-digest"
	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

// This file has the commands that govern a server's deployments.

func (a *app) approveCommand() *cli.Command {
	return a.decisionCommand("approve", "Let a fork's run, or a deployment, go ahead")
}

func (a *app) rejectCommand() *cli.Command {
	return a.decisionCommand("reject", "Stop a fork's run, or a deployment, that waits for approval")
}

func (a *app) decisionCommand(name, usage string) *cli.Command {
	return &cli.Command{
		Name:        name,
		Usage:       usage,
		ArgsUsage:   "RUN [JOB]",
		Description: "Example: ingot " + name + " 20260102-150405-000abcde",
		Flags: append(serverFlags(), &cli.StringFlag{
			Name:    "comment",
			Aliases: []string{"m"},
			Usage:   "record `TEXT` with the decision",
		}),
		Action: func(ctx context.Context, cmd *cli.Command) error {
			if err := wantArgs(cmd, 1, 2); err != nil {
				return err
			}
			ref := api.JobRef{RunRef: api.RunRef{Run: cmd.Args().First()}, Job: cmd.Args().Get(1)}
			_, err := ask(ctx, cmd, api.Decide, api.Decision{
				JobRef:  ref,
				Reject:  name == "reject",
				Comment: cmd.String("comment"),
			})
			if err == nil {
				a.screen.Notice(fmt.Sprintf("that is recorded; `ingot attach %s` follows the run", ref.Run))
			}
			return err
		},
	}
}

func (a *app) promoteCommand() *cli.Command {
	return &cli.Command{
		Name:        "promote",
		Usage:       "Deploy to an environment what a run has built, and build nothing",
		ArgsUsage:   "ENVIRONMENT",
		Description: "Example: ingot promote production --from staging",
		Action:      a.deploy,
		Flags: append(followFlags(), projectFlag(),
			&cli.StringFlag{Name: "from", Usage: "take what is in the environment `NAME`"}, &cli.StringFlag{
				Name:  "run",
				Usage: "take what the run `ID` has built",
			}),
	}
}

func (a *app) rollbackCommand() *cli.Command {
	return &cli.Command{
		Name:        "rollback",
		Usage:       "Deploy again what an environment had before, and build nothing",
		ArgsUsage:   "ENVIRONMENT",
		Description: "Example: ingot rollback production",
		Action:      a.deploy,
		Flags: append(followFlags(), projectFlag(), &cli.StringFlag{
			Name:  "run",
			Usage: "go back to what the run `ID` has deployed",
		}),
	}
}

func (a *app) deploy(ctx context.Context, cmd *cli.Command) error {
	request := api.DeployRequest{
		EnvironmentRef: api.EnvironmentRef{ProjectRef: projectOf(cmd), Environment: cmd.Args().First()},
		Nonce:          rand.Text(),
		Run:            cmd.String("run"),
		From:           cmd.String("from"),
	}
	if err := wantArgs(cmd, 1, 1); err != nil {
		return err
	} else if cmd.Name == "promote" && (request.Run == "") == (request.From == "") {
		return usageError(cmd, errors.New("ingot promote takes either --from or --run"))
	}
	return a.startAndFollow(ctx, cmd, func(client *api.Client) (api.Accepted, error) {
		return api.Deploy.Insist(ctx, client, briefly, request)
	})
}

func (a *app) deploymentsCommand() *cli.Command {
	return &cli.Command{
		Name: "deployments", Usage: "List what went to which environment, and when", ArgsUsage: "[ENVIRONMENT]",
		Description: "Example: ingot deployments production", Action: a.listDeployments,
		Flags: slices.Concat(serverFlags(), []cli.Flag{
			projectFlag(), jsonListFlag(),
			&cli.StringFlag{
				Name:  "digest",
				Usage: "list only those of the artifact or image whose digest starts with `HEX`",
			},
			&cli.IntFlag{Name: "limit", Aliases: []string{"n"}, Value: 20, Usage: "list at most `N`"},
		}),
	}
}

func (a *app) listDeployments(ctx context.Context, cmd *cli.Command) error {
	filter := api.DeploymentFilter{
		EnvironmentRef: api.EnvironmentRef{ProjectRef: projectOf(cmd), Environment: cmd.Args().First()},
		Digest:         digest.Digest(cmd.String("digest")),
	}
	if err := wantArgs(cmd, 0, 1); err != nil {
		return err
	}
	all := []api.Deployment{}
	limit := max(cmd.Int("limit"), 1)
	for ; len(all) < limit; filter.Before = all[len(all)-1].ID {
		page, err := ask(ctx, cmd, api.ListDeployed, filter)
		if err != nil {
			return err
		} else if all = append(all, page.Items...); len(page.Items) == 0 {
			break
		}
	}
	return printList(a, cmd, "deployments", all[:min(len(all), limit)], "WHEN\tENVIRONMENT\tSTATUS\tOF\tRUN\tJOB\tWHAT",
		func(d api.Deployment) string {
			what := "-"
			if len(d.Cargo) > 0 {
				what = fmt.Sprintf("%s %.19s", d.Cargo[0].Name, d.Cargo[0].Digest)
			}
			if more := len(d.Cargo) + d.MoreCargo - 1; more > 0 {
				what += fmt.Sprintf(" and %d more", more)
			}
			return fmt.Sprintf("%s\t%s\t%s\t%s\t%s\t%s\t%s", humanize.Time(d.Asked), d.Environment, d.Status,
				describeRelease(d.Purpose, d.Commit), d.Run, d.Job, cmp.Or(d.Why, what))
		})
}

func describeRelease(purpose string, c api.Commit) string {
	if purpose != "" {
		return fmt.Sprintf("%s (%s)", describeCommit(c), purpose)
	}
	return describeCommit(c)
}

func describeCommit(c api.Commit) string {
	switch {
	case !c.Verified:
		return "a working tree"
	case c.Number != 0:
		return fmt.Sprintf("#%d %.8s", c.Number, c.SHA)
	}
	return fmt.Sprintf("%s %.8s", cmp.Or(c.Tag, c.Branch), c.SHA)
}
