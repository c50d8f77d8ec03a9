//go:build !windows

package atomicfile

import (
	"cmp"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Write replaces the file with what fill writes. If fill fails, the file stays as it was.
func (f File) Write(fill func(content io.Writer) error) error {
	pending, err := renameio.NewPendingFile(
		f.Path,
		renameio.WithPermissions(f.Mode),
		renameio.WithExistingPermissions(),
		renameio.WithTempDir(cmp.Or(f.TempDir, filepath.Dir(f.Path))),
	)
	if err != nil {
		return f.named(err, "")
	}
	// After a rename there is nothing left to remove, so the error says nothing.
	defer func() { _ = pending.Cleanup() }()
	if err := fill(pending); err != nil {
		return f.named(err, pending.Name())
	}
	if !f.NoSync {
		return f.named(pending.CloseAtomicallyReplace(), pending.Name())
	}
	if err := pending.Close(); err != nil {
		return f.named(err, pending.Name())
	}
	return os.Rename(pending.Name(), f.Path)
}
