package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/remote"
)

func (a *app) projectCommand() *cli.Command {
	list := listCommand(a, "project", api.ListProjects, listFormat[api.Project]{
		noun:   "projects",
		header: []string{"PROJECT", "PULLS FROM", "PUSHES TO"},
		row: func(project api.Project) []string {
			return []string{project.Name, listCell(project.Pull, "-"), listCell(project.Push, "-")}
		},
	})
	set := &cli.Command{
		Name:        "set",
		Usage:       "Create a project, or replace what it may do",
		ArgsUsage:   "NAME",
		Description: "Example: ingot admin project set shop --push registry.example.com/shop",
		Flags: []cli.Flag{
			&cli.StringSliceFlag{
				Name:  "pull",
				Usage: "let its runs pull from `HOST/PATH` and below with the server's credentials",
			},
			&cli.StringSliceFlag{Name: "push", Usage: "let its runs also push to `HOST/PATH` and below"},
		},
		Action: callAction(1, api.PutProject, func(cmd *cli.Command) (api.Project, error) {
			return api.Project{Name: cmd.Args().First(), Pull: listFlag(cmd, "pull"), Push: listFlag(cmd, "push")}, nil
		}),
	}
	return &cli.Command{Name: "project", Usage: "List and set projects", Commands: []*cli.Command{list, set}}
}

// noteCreated makes a change in an environment, whose name may be empty, and tells the user if the change has created
// the environment or its project. The server creates both on first use, so a new one may be a typing error.
func (a *app) noteCreated(ctx context.Context, client *api.Client, in api.EnvironmentRef, change func() error) error {
	viewer, _ := remote.Call(ctx, client, api.View, api.None{})
	environments, _ := remote.Call(ctx, client, api.ListEnvironments, in.ProjectRef)
	if err := change(); err != nil {
		return err
	}

	isProject := func(membership api.Membership) bool { return membership.Project == in.Project }
	if !slices.ContainsFunc(viewer.Projects, isProject) {
		a.screen.Notice("created the project " + in.Project)
	}
	if _, existed := findEnvironment(environments.Items, in.Environment); in.Environment != "" && !existed {
		a.screen.Notice(fmt.Sprintf("created the environment %s of %s", in.Environment, in.Project))
	}
	return nil
}
