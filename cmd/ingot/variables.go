package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/urfave/cli/v3"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ingot-ci/ingot/internal/api"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/secret"
)

// variableCommand is `admin secret`, or else `admin var`.
func (a *app) variableCommand(isSecret bool) *cli.Command {
	variable := func(cmd *cli.Command) (api.Variable, error) {
		v := api.Variable{Project: cmd.String("project"), Environment: cmd.String("environment"), Name: cmd.Args().First(), Secret: isSecret}
		return v, wantProject(cmd)
	}
	environment := func() cli.Flag {
		return &cli.StringFlag{Name: "environment", Usage: "mean the one for the jobs of the environment `NAME`"}
	}
	kind, header, set := "var", "VAR\tENVIRONMENT\tVALUE", &cli.Command{Name: "set", Usage: "Set one", ArgsUsage: "NAME VALUE", Flags: []cli.Flag{environment()}}
	set.Action = calling(2, api.PutVariable, func(cmd *cli.Command) (api.Variable, error) {
		v, err := variable(cmd)
		v.Value = cmd.Args().Get(1)
		return v, err
	})
	set.Description = "Example: ingot admin var set REGION north --project shop"
	if isSecret {
		set.Description = "Example: ingot admin secret set DEPLOY_TOKEN --project shop --trusted-only < token"
		kind, header, set.Usage, set.ArgsUsage = "secret", "SECRET\tENVIRONMENT\tFOR", "Set one, to the value on standard input", "NAME"
		set.Flags = append(set.Flags, &cli.BoolFlag{Name: "trusted-only", Usage: "give it only to trusted runs"})
		set.Action = func(ctx context.Context, cmd *cli.Command) error {
			// The usual error would repeat the value.
			if cmd.NArg() > 1 || strings.Contains(cmd.Args().First(), "=") {
				return fault.Mistake(errors.New("a secret's value comes on standard input, as other users can read a command line"), "")
			}
			return calling(1, api.PutVariable, func(cmd *cli.Command) (v api.Variable, err error) {
				if v, err = variable(cmd); err == nil {
					v.Value, err = a.readSecret(v.Name)
				}
				v.TrustedOnly = cmd.Bool("trusted-only")
				return v, err
			})(ctx, cmd)
		}
	}
	put := set.Action
	set.Action = func(ctx context.Context, cmd *cli.Command) error {
		if cmd.String("project") == "" {
			return put(ctx, cmd)
		}
		return a.notingNew(ctx, cmd, cmd.String("project"), cmd.String("environment"), func() error { return put(ctx, cmd) })
	}
	list := func(ctx context.Context, cmd *cli.Command) error {
		if err := wantArgs(cmd, 0, 0); err != nil {
			return err
		}
		all, err := ask(ctx, cmd, api.ListVariables, projectOf(cmd))
		if err != nil {
			return err
		}
		return printList(a, cmd, kind+"s", slices.DeleteFunc(all.Items, func(v api.Variable) bool { return v.Secret != isSecret }), header, func(v api.Variable) string {
			last := fmt.Sprintf("%q", v.Value)
			if isSecret {
				last = map[bool]string{true: "trusted runs", false: "all runs"}[v.TrustedOnly]
			}
			return fmt.Sprintf("%s\t%s\t%s", v.Name, cmp.Or(v.Environment, "-"), last)
		})
	}
	return &cli.Command{Name: kind, Usage: "List, set and delete a project's " + kind + "s", Flags: []cli.Flag{projectFlag()}, Commands: []*cli.Command{
		{Name: "list", Usage: "List them", Description: "Example: ingot admin " + kind + " list --project shop", Flags: []cli.Flag{jsonListFlag()}, Action: list},
		set,
		{Name: "delete", Usage: "Delete one", Description: "Example: ingot admin " + kind + " delete UNUSED --project shop", ArgsUsage: "NAME", Flags: []cli.Flag{environment()}, Action: calling(1, api.DeleteVariable, variable)},
	}}
}

// readSecret drops the newline after a single line, which echo adds. Several lines are a file, and stay as they are.
func (a *app) readSecret(name string) (string, error) {
	if term.IsTerminal(int(a.stdin.Fd())) {
		_, _ = fmt.Fprintf(a.screen, "value of %s: ", name)
		defer func() { _, _ = fmt.Fprintln(a.screen) }()
		value, err := term.ReadPassword(int(a.stdin.Fd()))
		return string(value), err
	}
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(a.stdin, unicode.BOMOverride(transform.Nop)), secret.MaxValue+3))
	if err == nil && !utf8.Valid(data) && len(data) <= secret.MaxValue {
		err = fault.Mistake(errors.New("the value is not text"), "encode it, as with base64, and decode it in the job")
	}
	if line := strings.TrimRight(string(data), "\r\n"); !strings.Contains(line, "\n") {
		return line, err
	}
	return string(data), err
}
