package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/cli/report/human"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/server"
	"github.com/ingot-ci/ingot/internal/fleet/server/backup"
	"github.com/ingot-ci/ingot/internal/fleet/server/storage"
	"github.com/ingot-ci/ingot/internal/fleet/service"
)

// This file has the commands that work on a server's storage, and need no server to be running.

// usedStorage returns the storage that the flags name, which a server must have used before.
func usedStorage(cmd *cli.Command) (storage.Location, error) {
	location, err := storageOf(cmd)
	if err != nil {
		return storage.Location{}, err
	}
	return location, location.CheckUsed()
}

func (a *app) backup(ctx context.Context, cmd *cli.Command) error {
	if err := wantArgs(cmd, 1, 1); err != nil {
		return err
	}
	location, err := usedStorage(cmd)
	if err != nil {
		return err
	}
	lost, err := service.WriteBackup(ctx, location, cmd.Args().First())
	if err != nil {
		return err
	}

	if lost > 0 {
		const format = "the backup lacks %s that the server has lost; check that --blobs is the server's"
		a.screen.Notice(fmt.Sprintf(format, human.Count(lost, "blob")))
	}
	a.screen.Notice("the backup is of no use without the key of the secrets, which it does not hold; keep that apart")
	return nil
}

func (a *app) restore(ctx context.Context, cmd *cli.Command) error {
	if err := wantArgs(cmd, 1, 1); err != nil {
		return err
	}
	location, err := storageOf(cmd)
	if err != nil {
		return err
	}
	file, err := os.Open(cmd.Args().First())
	if err != nil {
		return fault.Mistake(err, "")
	}
	defer file.Close()

	if err := backup.Restore(ctx, location, file); err != nil {
		return err
	}
	a.screen.Notice("restored; start the server with the secrets.key of the one that was backed up. " +
		"Its tokens still hold, and `ingot server token` writes a new admin-token")
	return nil
}

func (a *app) renewAdminToken(ctx context.Context, cmd *cli.Command) error {
	if err := wantArgs(cmd, 0, 0); err != nil {
		return err
	}
	location, err := usedStorage(cmd)
	if err != nil {
		return err
	}
	opened, err := server.Open(ctx, server.Options{Storage: location})
	if err != nil {
		return err
	}
	defer opened.Close()

	if err := opened.RenewAdminToken(ctx); err != nil {
		return err
	}
	return a.printf("wrote %s; the last one holds until `ingot admin token revoke ID`\n", location.Home.AdminToken())
}
