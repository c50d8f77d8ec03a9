package cli

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/keys/signing"
	"github.com/ingot-ci/ingot/internal/system/userfile"
)

func (a *app) keyCommand() *cli.Command {
	return &cli.Command{
		Name:  "key",
		Usage: "Manage the keys that sign evidence, decisions and a shared cache's trusted entries",
		Commands: []*cli.Command{{
			Name:      "generate",
			Usage:     "Write a new pair of keys to PATH.key and PATH.pub",
			ArgsUsage: "PATH",
			Description: "They are ECDSA P-256, in PEM form. It prints the key's id, and replaces no file.\n\n" +
				"Example: ingot key generate ~/keys/ci",
			Action: a.generateKey,
		}},
	}
}

func (a *app) generateKey(_ context.Context, cmd *cli.Command) error {
	if err := wantArgs(cmd, 1, 1); err != nil {
		return err
	}
	key, err := signing.Generate(cmd.Args().First())
	if err != nil {
		return err
	}

	private := cmd.Args().First() + ".key"
	if here, err := findProject(cmd); err == nil {
		inProject := userfile.Resolve(here.Root) + string(filepath.Separator)
		if strings.HasPrefix(userfile.Resolve(private), inProject) {
			a.screen.Notice(private + " lies in the project, where jobs could take it for source; move it out")
		}
	}
	return a.printf("%s\n", key.Public().ID())
}
