// Package storage says where a server keeps its state, and watches the space that is left there.
//
// A server that is out of space starts no run, stores no blob and no log, and says so to all who ask.
// The work that is under way waits until there is space again.
package storage

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
)

// The folders in a server's part of its home. Each may be a mount of its own.
const (
	// BlobsFolder holds the blobs of each project, unless a registry does.
	BlobsFolder = "blobs"
	// EvidenceFolder holds the log of the statements that this replica has signed.
	EvidenceFolder = "evidence"
	// MirrorsFolder holds this replica's copies of the connected repositories.
	MirrorsFolder = "mirrors"
	// ScratchFolder holds the stores that runs work in.
	ScratchFolder = "scratch"
	// SourcesFolder holds the files of the commits and runs that are being read.
	SourcesFolder = "sources"
)

// Location says where a server keeps its state.
type Location struct {
	Home home.Home
	// Database is a postgres:// URL. Without it, the database is a SQLite file in the home.
	Database string
	// Blobs is the address of a registry. Without it, the blobs are in a folder of the home.
	Blobs string
	// KeyFile holds the key that secrets are sealed with. Without it, the key is in the home.
	KeyFile string
}

// Path returns a path in the server's part of the home.
func (l Location) Path(names ...string) string {
	return filepath.Join(l.Home.Server(), filepath.Join(names...))
}

// DatabaseAddress returns what database.Open takes.
func (l Location) DatabaseAddress() string { return cmp.Or(l.Database, l.Path("ingot.db")) }

// KeyPath returns the file of the key that secrets are sealed with.
func (l Location) KeyPath() string { return cmp.Or(l.KeyFile, l.Path("secrets.key")) }

func (l Location) usesSQLite() bool { return l.Database == "" }

// CheckUsed fails where no server has ever started, so that a mistyped home is not backed up as an empty server.
func (l Location) CheckUsed() error {
	if !l.usesSQLite() {
		return nil
	}
	if _, err := os.Stat(l.DatabaseAddress()); err != nil {
		return fault.Mistake(fmt.Errorf("no server has run in %s", l.Home.Dir),
			"give this command the server's INGOT_HOME, --database and --blobs")
	}
	return nil
}
