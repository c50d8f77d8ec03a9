package cli

import (
	"context"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/pipeline"
)

func (a *app) schemaCommand() *cli.Command {
	return &cli.Command{
		Name:        "schema",
		Usage:       "Print the JSON Schema of ingot.yml, for editors",
		Description: "Example: ingot schema > ingot.schema.json",
		Action: func(_ context.Context, cmd *cli.Command) error {
			if err := wantArgs(cmd, 0, 0); err != nil {
				return err
			}
			_, err := a.stdout.Write(pipeline.Schema())
			return err
		},
	}
}
