package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/server"
)

// This file has the commands that work on a server's storage, and need no server to be running.

func usedStorage(cmd *cli.Command, arguments int) (server.Storage, error) {
	storage, err := storageOf(cmd)
	return storage, cmp.Or(wantArgs(cmd, arguments, arguments), err, storage.CheckUsed())
}

func (a *app) backup(ctx context.Context, cmd *cli.Command) error {
	storage, err := usedStorage(cmd, 1)
	if err != nil {
		return err
	}
	name := cmd.Args().First()
	file, err := os.CreateTemp(filepath.Dir(name), ".backup")
	if err != nil {
		return asMistake(fault.Writing(name, err), "name a file in a folder that you can write")
	}
	defer os.Remove(file.Name())
	gone, err := server.Backup(ctx, storage, file)
	err = errors.Join(err, file.Sync(), file.Close())
	if fault.PathOf(err) == file.Name() {
		return fault.Writing(name, err)
	} else if err != nil {
		return err
	}
	if gone > 0 {
		a.screen.Notice(fmt.Sprintf("the backup lacks %s that the server has lost; check that --blobs is the server's",
			report.Count(gone, "blob")))
	}
	a.screen.Notice("the backup is of no use without the key of the secrets, which it does not hold; keep that apart")
	return os.Rename(file.Name(), name)
}

func (a *app) restore(ctx context.Context, cmd *cli.Command) error {
	storage, err := storageOf(cmd)
	err = cmp.Or(wantArgs(cmd, 1, 1), err)
	if err != nil {
		return err
	}
	file, err := os.Open(cmd.Args().First())
	if err != nil {
		return fault.Mistake(err, "")
	}
	defer file.Close()
	err = server.Restore(ctx, storage, file)
	if err == nil {
		a.screen.Notice("restored; start the server with the secrets.key of the one that was backed up. Its tokens still hold, and `ingot server token` writes a new admin-token")
	}
	return err
}

func (a *app) renewAdminToken(ctx context.Context, cmd *cli.Command) error {
	storage, err := usedStorage(cmd, 0)
	if err != nil {
		return err
	}
	s, err := server.Open(ctx, server.Options{Storage: storage})
	if err != nil {
		return err
	}
	defer s.Close()
	err = s.RenewAdminToken(ctx)
	if err == nil {
		_, err = fmt.Fprintf(a.stdout, "wrote %s; the last one holds until `ingot admin token revoke ID`\n",
			storage.Home.AdminToken())
	}
	return err
}
