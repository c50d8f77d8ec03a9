package cli

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/cli/report"
)

func newTable(w io.Writer) *report.Table {
	return report.NewScreen(w).Table()
}

func jsonListFlag() cli.Flag { return &cli.BoolFlag{Name: "json", Usage: "print the list as JSON"} }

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
