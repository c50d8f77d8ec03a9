package cli

import (
	"context"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

// This file makes commands of a server's methods.

func ask[Request, Response any](
	ctx context.Context,
	cmd *cli.Command,
	method api.Method[Request, Response],
	request Request,
) (response Response, err error) {
	client, err := dial(ctx, cmd)
	if err != nil {
		return response, err
	}
	response, err = method.Insist(ctx, client, briefly, request)
	return response, client.Explain(err)
}

// calling returns the action of a command with some arguments that prints nothing.
func calling[Request any](
	arguments int,
	method api.Method[Request, api.None],
	build func(*cli.Command) (Request, error),
) cli.ActionFunc {
	return func(ctx context.Context, cmd *cli.Command) error {
		if err := wantArgs(cmd, arguments, arguments); err != nil {
			return err
		}
		request, err := build(cmd)
		if err == nil {
			_, err = ask(ctx, cmd, method, request)
		}
		return err
	}
}

func listing[T any](
	a *app,
	parent, what string,
	method api.Method[api.None, api.List[T]],
	header string,
	row func(T) string,
) *cli.Command {
	return &cli.Command{
		Name:        "list",
		Usage:       "List them",
		Description: "Example: ingot admin " + parent + " list",
		Flags:       []cli.Flag{jsonListFlag()},
		Action: func(ctx context.Context, cmd *cli.Command) error {
			if err := wantArgs(cmd, 0, 0); err != nil {
				return err
			}
			list, err := ask(ctx, cmd, method, api.None{})
			if err != nil {
				return err
			}
			return printList(a, cmd, what, list.Items, header, row)
		},
	}
}
