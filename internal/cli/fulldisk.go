package cli

import (
	"fmt"
	"io"
	"path/filepath"
	"sync/atomic"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/system"
)

// explainFullDisk replaces an error from deep inside BuildKit or the store with
// one that names the disk. An error that comes with a fix has done so already.
func explainFullDisk(err error) error {
	if !fault.IsDiskFull(err) || fault.Fix(err) != "" {
		return err
	}
	h, _ := home.Find()
	switch path := fault.PathOf(err); {
	case path == "/dev/stdout":
		return fault.Writing("the standard output", err)
	case filepath.IsAbs(path) && !isWithin(h.Dir, path):
		return fault.Writing(path, err)
	case !fault.IsOwnDiskFull(err) && !isNearlyFull(h.Dir):
		// It is the word of a registry or a server, and its own text says whose.
		return err
	}
	return fault.WithFix(fmt.Errorf("the disk that holds %s is full", h.Dir),
		"run `ingot cache prune --all`, and lower disk-budget in "+
			h.ConfigFile+" or set INGOT_HOME to a folder on a larger disk")
}

// resultWriter remembers that the standard output has met a full disk. The displays pass no
// error on, and a command whose result is cut off must not end as if all were well.
type resultWriter struct {
	io.Writer
	full atomic.Pointer[error]
}

func (w *resultWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	if fault.IsOwnDiskFull(err) {
		w.full.Store(&err)
	}
	return n, err
}

func (w *resultWriter) fullDisk() error {
	if err := w.full.Load(); err != nil {
		return *err
	}
	return nil
}

func isWithin(dir, path string) bool {
	below, err := filepath.Rel(resolve(dir), resolve(path))
	return err == nil && filepath.IsLocal(below)
}

func isNearlyFull(dir string) bool {
	// The daemon gives up its reserve on a full disk, which frees that much.
	const little = 16 << 20
	free, err := system.FreeSpace(dir)
	return err == nil && free < little
}
