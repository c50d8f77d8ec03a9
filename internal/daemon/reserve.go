package daemon

import (
	"os"
	"path/filepath"

	"github.com/ingot-ci/ingot/internal/system"
)

// The reserve is a file that holds back disk space. BuildKit has to write in
// order to prune, so giving the space up is what makes a full disk recoverable.
const reserveSize = 8 << 20

func (f Files) reserve() string { return filepath.Join(f.Dir, "reserve") }

func (f Files) hasLessThan(size int64) bool {
	free, err := system.FreeSpace(f.Dir)
	return err == nil && free < size
}

// DiskFull reports whether next to nothing can be written.
func (f Files) DiskFull() bool { return f.hasLessThan(1 << 20) }

// KeepReserve sets the space aside, if there is plenty.
func (f Files) KeepReserve() {
	if f.hasLessThan(4 * reserveSize) {
		return
	}
	if file, err := os.OpenFile(f.reserve(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = allocate(file, reserveSize)
		_ = file.Close()
	}
}

// SpendReserve gives the space up, if it is needed.
func (f Files) SpendReserve() {
	if f.hasLessThan(reserveSize) {
		_ = os.Remove(f.reserve())
	}
}
