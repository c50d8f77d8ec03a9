package local

import (
	"fmt"
	"path/filepath"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/system"
	"github.com/ingot-ci/ingot/internal/system/userfile"
)

// nearlyFull is the free space below which a disk counts as full. It is not zero, because the daemon gives up its
// reserve on a full disk, which frees about this much.
const nearlyFull = 16 << 20

// ExplainFullDisk replaces a disk-full error from deep inside BuildKit or the store with one that names the disk. It
// returns other errors as they are, and also an error that has a fix, as such an error has been explained.
func ExplainFullDisk(err error) error {
	if !fault.IsDiskFull(err) || fault.Fix(err) != "" {
		return err
	}

	own, _ := home.Find()
	path := fault.PathOf(err)
	switch {
	case path == "/dev/stdout":
		return fault.Writing("the standard output", err)
	case filepath.IsAbs(path) && !isWithin(own.Dir, path):
		return fault.Writing(path, err)
	case !fault.IsOwnDiskFull(err) && !isNearlyFull(own.Dir):
		// The full disk is a registry's or a server's, and the error's text says whose.
		return err
	}
	fix := "run `ingot cache prune --all`, and lower disk-budget in " + own.ConfigFile +
		" or set INGOT_HOME to a folder on a larger disk"
	return fault.WithFix(fmt.Errorf("the disk that holds %s is full", own.Dir), fix)
}

func isWithin(dir, path string) bool {
	below, err := filepath.Rel(userfile.Resolve(dir), userfile.Resolve(path))
	return err == nil && filepath.IsLocal(below)
}

func isNearlyFull(dir string) bool {
	free, err := system.FreeSpace(dir)
	return err == nil && free < nearlyFull
}
