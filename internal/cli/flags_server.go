package cli

import (
	"context"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/remote"
)

// This file declares the flags that name a server, and calls the server that they name.

func serverFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{
			Name:    "server",
			Usage:   "use the server at `URL`; commas go between the addresses of its replicas",
			Sources: cli.EnvVars("INGOT_SERVER"),
		},
		&cli.StringFlag{Name: "token-file", Usage: "take the token from `FILE`, and not from INGOT_TOKEN"},
		&cli.StringFlag{
			Name:    "ca",
			Usage:   "trust the certificates in `FILE` for the server",
			Sources: cli.EnvVars("INGOT_CA"),
		},
	}
}

func projectFlag() cli.Flag {
	return &cli.StringFlag{
		Name:    "project",
		Usage:   "use the server's project `NAME`",
		Sources: cli.EnvVars("INGOT_PROJECT"),
	}
}

func projectOf(cmd *cli.Command) api.ProjectRef {
	return api.ProjectRef{Project: cmd.String("project")}
}

func targetOf(cmd *cli.Command) remote.Target {
	return remote.Target{URLs: cmd.String("server"), CA: cmd.String("ca"), TokenFile: cmd.String("token-file")}
}

func dial(ctx context.Context, cmd *cli.Command) (*api.Client, error) {
	return remote.Dial(ctx, targetOf(cmd))
}

// call calls one method of the server.
func call[Request, Response any](
	ctx context.Context,
	cmd *cli.Command,
	method api.Method[Request, Response],
	request Request,
) (Response, error) {
	client, err := dial(ctx, cmd)
	if err != nil {
		var none Response
		return none, err
	}
	return remote.Call(ctx, client, method, request)
}

// callAction returns the action of a command that takes a fixed number of arguments, calls one method of the server,
// and prints nothing.
func callAction[Request any](
	arguments int,
	method api.Method[Request, api.None],
	makeRequest func(*cli.Command) (Request, error),
) cli.ActionFunc {
	return func(ctx context.Context, cmd *cli.Command) error {
		if err := wantArgs(cmd, arguments, arguments); err != nil {
			return err
		}
		request, err := makeRequest(cmd)
		if err != nil {
			return err
		}
		_, err = call(ctx, cmd, method, request)
		return err
	}
}
