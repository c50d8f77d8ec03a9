package daemon

import (
	"os"
	"path/filepath"

	"github.com/ingot-ci/ingot/internal/system"
)

// The reserve is a file that holds back disk space. BuildKit has to write in order to prune, so giving up that space
// is what lets the daemon recover from a full disk.
const (
	reserveSize = 8 << 20
	// minFreeForReserve is the free space below which no new reserve is made.
	minFreeForReserve = 4 * reserveSize
	// minFree is the free space below which the disk counts as full.
	minFree = 1 << 20
)

func (f Files) reserve() string {
	return filepath.Join(f.Dir, "reserve")
}

// hasLessFreeThan compares the disk's free space with a limit. It is false if the free space cannot be determined.
func (f Files) hasLessFreeThan(size int64) bool {
	free, err := system.FreeSpace(f.Dir)
	return err == nil && free < size
}

// DiskFull reports whether next to nothing can be written to the daemon's disk.
func (f Files) DiskFull() bool {
	return f.hasLessFreeThan(minFree)
}

// KeepReserve creates the reserve, if there is none and the disk has plenty of room.
func (f Files) KeepReserve() {
	if f.hasLessFreeThan(minFreeForReserve) {
		return
	}
	file, err := os.OpenFile(f.reserve(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return
	}
	defer file.Close()
	_ = allocate(file, reserveSize)
}

// SpendReserve removes the reserve, if the disk is short of room.
func (f Files) SpendReserve() {
	if f.hasLessFreeThan(reserveSize) {
		_ = os.Remove(f.reserve())
	}
}
