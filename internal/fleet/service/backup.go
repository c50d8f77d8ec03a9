package service

import (
	"context"
	"io"
	"io/fs"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/server/backup"
	"github.com/ingot-ci/ingot/internal/fleet/server/storage"
	"github.com/ingot-ci/ingot/internal/system/atomicfile"
	"github.com/ingot-ci/ingot/internal/system/userfile"
)

// backupMode keeps a backup, which holds all of a server's source and logs, from other users.
const backupMode = 0o600

// WriteBackup writes a server's database and blobs to the named file. An earlier file stays until the new one is
// whole. lost is the number of blobs that the database names and the storage lacks.
func WriteBackup(ctx context.Context, location storage.Location, name string) (lost int, err error) {
	created := false
	err = atomicfile.File{Path: name, Mode: backupMode}.Write(func(content io.Writer) error {
		created = true
		// The new file has taken over the mode of an earlier one, which may be wider.
		if file, ok := content.(interface{ Chmod(fs.FileMode) error }); ok {
			// Some filesystems have no modes.
			_ = file.Chmod(backupMode)
		}
		lost, err = backup.Write(ctx, location, content)
		return err
	})

	switch {
	case !created:
		return 0, userfile.AsMistake(fault.Writing(name, err), "name a file in a folder that you can write")
	case fault.PathOf(err) == name:
		return 0, fault.Writing(name, err)
	}
	return lost, err
}
