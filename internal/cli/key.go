package cli

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/internal/keys/signing"
)

func (a *app) keyCommand() *cli.Command {
	return &cli.Command{
		Name:  "key",
		Usage: "Manage the keys that sign evidence, decisions and a shared cache's trusted entries",
		Commands: []*cli.Command{{
			Name: "generate", Usage: "Write a new pair of keys to PATH.key and PATH.pub", ArgsUsage: "PATH",
			Description: "They are ECDSA P-256, in PEM form. It prints the key's id, and replaces no file.\n\nExample: ingot key generate ~/keys/ci",
			Action: func(_ context.Context, cmd *cli.Command) error {
				if err := wantArgs(cmd, 1, 1); err != nil {
					return err
				}
				key, err := signing.Generate(cmd.Args().First())
				if err != nil {
					return err
				}
				private := cmd.Args().First() + ".key"
				if here, err := findProject(cmd); err == nil &&
					strings.HasPrefix(resolve(private), resolve(here.Root)+string(filepath.Separator)) {
					a.screen.Notice(private + " lies in the project, where jobs could take it for source; move it out")
				}
				_, err = fmt.Fprintln(a.stdout, key.Public().ID())
				return err
			},
		}},
	}
}

func readPublicKeys(paths []string) (all []keys.Public, err error) {
	for _, path := range paths {
		found, err := keys.Read(path)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}
