package atomicfile

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Write replaces the file with what fill writes. If fill fails, the file stays as it was.
//
// The renameio library leaves Windows out, because Windows does not promise that a rename survives a crash.
// A rename still keeps readers from seeing half a file. Windows has no modes, so Mode is not used.
func (f File) Write(fill func(content io.Writer) error) error {
	pending, err := os.CreateTemp(cmp.Or(f.TempDir, filepath.Dir(f.Path)), "."+filepath.Base(f.Path))
	if err != nil {
		return f.named(err, "")
	}
	defer os.Remove(pending.Name())
	err = fill(pending)
	if err == nil && !f.NoSync {
		err = pending.Sync()
	}
	err = errors.Join(err, pending.Close())
	if err != nil {
		return f.named(err, pending.Name())
	}
	return os.Rename(pending.Name(), f.Path)
}
