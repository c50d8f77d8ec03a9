package cli

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/cli/report/human"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/local"
)

func (a *app) imageCommand() *cli.Command {
	return &cli.Command{
		Name:  "image",
		Usage: "Keep images on this machine, for sites with no registry",
		Commands: []*cli.Command{
			{
				Name:      "import",
				Usage:     "Make a named image from a root folder, a tar file or an OCI layout",
				ArgsUsage: "NAME PATH",
				Description: "It prints the image's digest, which is the same for the same files. " +
					"Pipelines then find\n" +
					"NAME here and not in a registry.\n\n" +
					"Example: ingot image import tools:1 ./rootfs --env LANG=C.UTF-8",
				Flags: []cli.Flag{
					&cli.StringSliceFlag{
						Name:  "env",
						Usage: "give a root filesystem's image the variable `NAME=VALUE`",
					},
					&cli.StringFlag{Name: "user", Usage: "make `USER` the user of a root filesystem's image"},
					&cli.StringFlag{
						Name:  "platform",
						Usage: "say that a root filesystem is for `OS/ARCH`, and not this machine's",
					},
				},
				Action: withImages(2, a.importImage),
			},
			{
				Name:        "list",
				Usage:       "List the imported images",
				Description: "Example: ingot image list",
				Action:      withImages(0, a.listImages),
			},
			{
				Name:        "remove",
				Usage:       "Forget an imported image",
				ArgsUsage:   "NAME",
				Description: "Example: ingot image remove tools:1",
				Action:      withImages(1, removeImage),
			},
		},
	}
}

// withImages returns the action of a command that takes a fixed number of arguments and uses the home's images.
func withImages(arguments int, action func(context.Context, *cli.Command, *images.Store) error) cli.ActionFunc {
	return func(ctx context.Context, cmd *cli.Command) error {
		if err := wantArgs(cmd, arguments, arguments); err != nil {
			return err
		}
		state, err := local.OpenState()
		if err != nil {
			return err
		}
		defer state.Close()

		store, err := state.Images(true)
		if err != nil {
			return err
		}
		return action(ctx, cmd, store)
	}
}

func (a *app) importImage(ctx context.Context, cmd *cli.Command, store *images.Store) error {
	ref, err := images.ParseRef(cmd.Args().Get(0))
	if err != nil {
		return usageError(cmd, err)
	}
	imported, err := store.Import(ctx, images.Import{
		Ref:      ref,
		Path:     cmd.Args().Get(1),
		Platform: cmd.String("platform"),
		Env:      cmd.StringSlice("env"),
		User:     cmd.String("user"),
	})
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(a.stdout, imported)
	return err
}

func (a *app) listImages(_ context.Context, _ *cli.Command, store *images.Store) error {
	imports, err := store.Imports()
	if err != nil {
		return err
	}
	table := a.table()
	addRow(table, "NAME", "SIZE", "DIGEST")
	for _, image := range imports {
		addRow(table, image.Name, human.Size(image.Size), image.Digest.String())
	}
	return table.Flush()
}

func removeImage(_ context.Context, cmd *cli.Command, store *images.Store) error {
	ref, err := images.ParseRef(cmd.Args().First())
	if err != nil {
		return fault.Mistake(err, "")
	}
	return store.Remove(ref)
}
