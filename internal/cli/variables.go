package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
)

func (a *app) secretCommand() *cli.Command {
	set := &cli.Command{
		Name: "set", Usage: "Set one, to the value on standard input", ArgsUsage: "NAME", Action: a.setSecret,
		Description: "Example: ingot admin secret set DEPLOY_TOKEN --project shop --trusted-only < token",
		Flags: []cli.Flag{environmentFlag(), &cli.BoolFlag{
			Name:  "trusted-only",
			Usage: "give it only to trusted runs",
		}},
	}
	return a.variableCommand("secret", set, "SECRET\tENVIRONMENT\tFOR", func(v api.Variable) string {
		if v.TrustedOnly {
			return "trusted runs"
		}
		return "all runs"
	})
}

func (a *app) varCommand() *cli.Command {
	set := &cli.Command{
		Name: "set", Usage: "Set one", ArgsUsage: "NAME VALUE", Action: a.setVar,
		Description: "Example: ingot admin var set REGION north --project shop", Flags: []cli.Flag{environmentFlag()},
	}
	return a.variableCommand("var", set, "VAR\tENVIRONMENT\tVALUE",
		func(v api.Variable) string { return strconv.Quote(v.Value) })
}

func environmentFlag() cli.Flag {
	return &cli.StringFlag{Name: "environment", Usage: "mean the one for the jobs of the environment `NAME`"}
}

// variableCommand adds list and delete to the set of a kind, which is secret or var.
func (a *app) variableCommand(
	kind string,
	set *cli.Command,
	header string,
	lastCell func(api.Variable) string,
) *cli.Command {
	isSecret := kind == "secret"
	list := func(ctx context.Context, cmd *cli.Command) error {
		if err := wantArgs(cmd, 0, 0); err != nil {
			return err
		}
		all, err := ask(ctx, cmd, api.ListVariables, projectOf(cmd))
		if err != nil {
			return err
		}
		return printList(a, cmd, kind+"s",
			slices.DeleteFunc(all.Items, func(v api.Variable) bool { return v.Secret != isSecret }), header,
			func(v api.Variable) string {
				return fmt.Sprintf("%s\t%s\t%s", v.Name, cmp.Or(v.Environment, "-"), lastCell(v))
			})
	}
	return &cli.Command{
		Name:  kind,
		Usage: "List, set and delete a project's " + kind + "s",
		Flags: []cli.Flag{projectFlag()},
		Commands: []*cli.Command{
			{
				Name:        "list",
				Usage:       "List them",
				Description: "Example: ingot admin " + kind + " list --project shop",
				Flags:       []cli.Flag{jsonListFlag()},
				Action:      list,
			},
			set,
			{
				Name:        "delete",
				Usage:       "Delete one",
				Description: "Example: ingot admin " + kind + " delete UNUSED --project shop",
				ArgsUsage:   "NAME",
				Flags:       []cli.Flag{environmentFlag()},
				Action: calling(1, api.DeleteVariable,
					func(cmd *cli.Command) (api.Variable, error) {
						return variableOf(cmd, isSecret), wantProject(cmd)
					}),
			},
		},
	}
}

func variableOf(cmd *cli.Command, isSecret bool) api.Variable {
	return api.Variable{
		Project:     cmd.String("project"),
		Environment: cmd.String("environment"),
		Name:        cmd.Args().First(),
		Secret:      isSecret,
	}
}

func (a *app) setSecret(ctx context.Context, cmd *cli.Command) (err error) {
	// The usual error would repeat the value.
	if cmd.NArg() > 1 || strings.Contains(cmd.Args().First(), "=") {
		return fault.Mistake(errors.New("a secret's value comes on standard input, as other users can read a command line"), "")
	} else if err := cmp.Or(wantArgs(cmd, 1, 1), wantProject(cmd)); err != nil {
		return err
	}
	v := variableOf(cmd, true)
	v.TrustedOnly = cmd.Bool("trusted-only")
	v.Value, err = a.readSecret(v.Name)
	if err != nil {
		return err
	}
	return putNotingNew(ctx, a, cmd, v.Project, v.Environment, api.PutVariable, v)
}

func (a *app) setVar(ctx context.Context, cmd *cli.Command) error {
	if err := cmp.Or(wantArgs(cmd, 2, 2), wantProject(cmd)); err != nil {
		return err
	}
	v := variableOf(cmd, false)
	v.Value = cmd.Args().Get(1)
	return putNotingNew(ctx, a, cmd, v.Project, v.Environment, api.PutVariable, v)
}
