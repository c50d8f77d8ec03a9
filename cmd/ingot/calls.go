package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/api"
	"github.com/ingot-ci/ingot/internal/report"
)

// This file makes commands of a server's methods.

func ask[Request, Response any](ctx context.Context, cmd *cli.Command, method api.Method[Request, Response], request Request) (response Response, err error) {
	client, err := dial(ctx, cmd)
	if err != nil {
		return response, err
	}
	response, err = method.Insist(ctx, client, briefly, request)
	return response, client.Explain(err)
}

// calling returns the action of a command with some arguments that prints nothing.
func calling[Request any](arguments int, method api.Method[Request, api.None], build func(*cli.Command) (Request, error)) cli.ActionFunc {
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

func jsonListFlag() cli.Flag { return &cli.BoolFlag{Name: "json", Usage: "print the list as JSON"} }

func listing[T any](a *app, parent, what string, method api.Method[api.None, api.List[T]], header string, row func(T) string) *cli.Command {
	return &cli.Command{Name: "list", Usage: "List them", Description: "Example: ingot admin " + parent + " list", Flags: []cli.Flag{jsonListFlag()}, Action: func(ctx context.Context, cmd *cli.Command) error {
		if err := wantArgs(cmd, 0, 0); err != nil {
			return err
		}
		list, err := ask(ctx, cmd, method, api.None{})
		if err != nil {
			return err
		}
		return printList(a, cmd, what, list.Items, header, row)
	}}
}

// printList prints a table, or with --json a document that has the items under what.
func printList[T any](a *app, cmd *cli.Command, what string, items []T, header string, row func(T) string) error {
	if cmd.Bool("json") {
		list, _ := json.Marshal(items)
		return report.PrintJSON(a.stdout, map[string]json.RawMessage{"version": []byte("1"), what: list})
	} else if len(items) == 0 {
		_, err := fmt.Fprintf(a.screen, "there are no %s yet\n", what)
		return err
	}
	table := newTable(a.stdout)
	_, _ = fmt.Fprintln(table, header)
	for _, item := range items {
		_, _ = fmt.Fprintln(table, row(item))
	}
	return table.Flush()
}
