package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ingot-ci/ingot/internal/evidence/admit"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/pipeline"
)

func (a *app) environmentCommand() *cli.Command {
	return &cli.Command{
		Name:  "environment",
		Usage: "List, set and delete a project's environments",
		Flags: []cli.Flag{projectFlag()},
		Commands: []*cli.Command{
			{
				Name:        "list",
				Usage:       "List them",
				Description: "Example: ingot admin environment list --project shop",
				Flags:       []cli.Flag{jsonListFlag()},
				Action:      a.listEnvironments,
			},
			{
				Name: "set", Usage: "Create one, or change its rules", ArgsUsage: "NAME", Action: a.setEnvironment,
				Description: "A rule whose flag is left out stays. An empty value removes it.\n\n" +
					"Example: ingot admin environment set production --project shop --tag 'v*' --approver group:release --policy release.yml",
				Flags: []cli.Flag{
					&cli.StringSliceFlag{
						Name:  "branch",
						Usage: "take only runs of the branches that match `GLOB`, or of --tag",
					},
					&cli.StringSliceFlag{
						Name:  "tag",
						Usage: "take only runs of the tags that match `GLOB`, or of --branch",
					},
					&cli.StringSliceFlag{
						Name:  "approver",
						Usage: "wait for `WHO`: a user, *@DOMAIN, group:NAME or token:NAME",
					},
					&cli.IntFlag{
						Name:        "approvals",
						HideDefault: true,
						Usage:       "wait for `N` of the approvers, and not for one",
					},
					&cli.StringFlag{Name: "policy", Usage: "take only what the policy in `FILE` admits"},
				},
			},
			{
				Name:        "delete",
				Usage:       "Delete one, with its secrets and vars; its history stays",
				Description: "Example: ingot admin environment delete staging --project shop",
				ArgsUsage:   "NAME",
				Action: calling(1, api.DeleteEnvironment, func(cmd *cli.Command) (api.EnvironmentRef, error) {
					return api.EnvironmentRef{
						ProjectRef:  projectOf(cmd),
						Environment: cmd.Args().First(),
					}, wantProject(cmd)
				}),
			},
		},
	}
}

func projectOf(cmd *cli.Command) api.ProjectRef {
	return api.ProjectRef{Project: cmd.String("project")}
}

func wantProject(cmd *cli.Command) error {
	if cmd.String("project") == "" {
		return usageError(cmd, fmt.Errorf("%s needs --project", cmd.FullName()))
	}
	return nil
}

func (a *app) listEnvironments(ctx context.Context, cmd *cli.Command) error {
	if err := wantArgs(cmd, 0, 0); err != nil {
		return err
	}
	list, err := ask(ctx, cmd, api.ListTargets, projectOf(cmd))
	if err != nil {
		return err
	}
	return printList(a, cmd, "environments", list.Items, "ENVIRONMENT\tBRANCHES\tTAGS\tAPPROVERS\tPOLICY\tHOLDS",
		func(e api.EnvironmentState) string {
			unlisted := "-"
			approvers := "-"
			policy := "-"
			holds := "-"
			if len(e.Branches)+len(e.Tags) == 0 {
				unlisted = "all"
			}
			if e.Approvals > 0 {
				approvers = fmt.Sprintf("%d of %s", e.Approvals, strings.Join(e.Approvers, ", "))
			}
			if e.Policy != "" {
				policy = "yes"
			}
			if len(e.Current) > 0 {
				holds = describeCommit(e.Current[0].Commit) + " from run " + e.Current[0].Run
			}
			return fmt.Sprintf("%s\t%s\t%s\t%s\t%s\t%s", e.Name, cmp.Or(strings.Join(e.Branches, ", "), unlisted),
				cmp.Or(strings.Join(e.Tags, ", "), unlisted),
				approvers, policy, holds)
		})
}

// setEnvironment starts from the rules that there are, so that to add an approver drops no policy.
func (a *app) setEnvironment(ctx context.Context, cmd *cli.Command) error {
	if err := cmp.Or(wantArgs(cmd, 1, 1), wantProject(cmd)); err != nil {
		return err
	}
	list, err := ask(ctx, cmd, api.ListTargets, projectOf(cmd))
	if err != nil {
		return err
	}
	e := api.Environment{Project: cmd.String("project"), Name: cmd.Args().First()}
	if i := slices.IndexFunc(list.Items, func(known api.EnvironmentState) bool { return known.Name == e.Name }); i >= 0 {
		e = list.Items[i].Environment
	}
	if cmd.IsSet("branch") {
		e.Branches = globsFlag(cmd, "branch")
	}
	if cmd.IsSet("tag") {
		e.Tags = globsFlag(cmd, "tag")
	}
	if cmd.IsSet("approver") {
		e.Approvers = listFlag(cmd, "approver")
		if len(e.Approvers) == 0 {
			e.Approvals = 0
		}
	}
	if cmd.IsSet("approvals") {
		e.Approvals = cmd.Int("approvals")
	}
	if cmd.IsSet("policy") {
		e.Policy, err = readHeldPolicy(cmd.String("policy"))
		if err != nil {
			return err
		}
	}
	return putNotingNew(ctx, a, cmd, e.Project, e.Name, api.PutEnvironment, e)
}

// putNotingNew says what a change has created on its way, as that may be a slip of the pen.
func putNotingNew[Change any](
	ctx context.Context,
	a *app,
	cmd *cli.Command,
	project, environment string,
	put api.Method[Change, api.None],
	change Change,
) error {
	viewer, _ := ask(ctx, cmd, api.View, api.None{})
	known, _ := ask(ctx, cmd, api.ListTargets, api.ProjectRef{Project: project})
	if _, err := ask(ctx, cmd, put, change); err != nil {
		return err
	}
	if !slices.ContainsFunc(viewer.Projects, func(m api.Membership) bool { return m.Project == project }) {
		a.screen.Notice("created the project " + project)
	}
	if environment != "" &&
		!slices.ContainsFunc(known.Items, func(e api.EnvironmentState) bool { return e.Name == environment }) {
		a.screen.Notice(fmt.Sprintf("created the environment %s of %s", environment, project))
	}
	return nil
}

func readHeldPolicy(name string) (string, error) {
	if name == "" {
		return "", nil
	}
	file, err := os.Open(name)
	if err != nil {
		return "", fault.Mistake(err, "")
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)),
		pipeline.MaxFileSize+1))
	if err == nil {
		_, err = admit.ParseHeld(name, data)
	}
	if err != nil {
		return "", fault.Mistake(err, "")
	}
	return string(data), nil
}
