package source

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/ingot-ci/ingot/internal/fault/panics"
)

// readFlags is for a file that may have become a link or a pipe since it was listed.
const readFlags = os.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK

func look(name string) (sighting, error) { return lstat(unix.AT_FDCWD, name) }

func lstat(folder int, name string) (sighting, error) {
	var raw unix.Stat_t
	err := unix.Fstatat(folder, name, &raw, unix.AT_SYMLINK_NOFOLLOW)
	if errors.Is(err, unix.EINTR) {
		return lstat(folder, name)
	} else if err != nil {
		return sighting{}, &fs.PathError{Op: "lstat", Path: name, Err: err}
	}
	return sightingOf(&raw), nil
}

// hasStat reports whether an open file is the one that was listed, and unchanged.
func hasStat(opened *os.File, listed stat) bool {
	var raw unix.Stat_t
	return unix.Fstat(int(opened.Fd()), &raw) == nil && sightingOf(&raw).stat == listed
}

func sightingOf(raw *unix.Stat_t) sighting {
	seen := sighting{
		mode: fs.ModeIrregular,
		stat: stat{raw.Size, raw.Mtim.Nano(), raw.Ctim.Nano(), raw.Ino, uint64(raw.Dev)},
	} //nolint:unconvert // Its type varies.
	switch kind := raw.Mode & unix.S_IFMT; {
	case kind == unix.S_IFDIR:
		seen.mode = fs.ModeDir
	case kind == unix.S_IFLNK:
		seen.mode = linkMode
	case kind == unix.S_IFREG && raw.Mode&0o100 != 0:
		seen.mode = 0o755
	case kind == unix.S_IFREG:
		seen.mode = 0o644
	}
	return seen
}

// lookAt stats files on all cores. Within an open folder, the kernel has just one name to look up.
func lookAt(root string, files []file) []sighting {
	const batchSize = 512
	seen := make([]sighting, len(files))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for start := 0; start < len(files); start += batchSize {
		group.Go(panics.Guard(func() error {
			open := "/"
			descriptor := -1
			defer func() { _ = unix.Close(descriptor) }()
			for i := start; i < min(start+batchSize, len(files)); i++ {
				folder, name := path.Split(files[i].path)
				if folder != open {
					_ = unix.Close(descriptor)
					open = folder
					descriptor, _ = unix.Open(filepath.Join(root, folder),
						unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
				}
				seen[i], _ = lstat(descriptor, name)
			}
			return nil
		}))
	}
	// The only error is a panic, which goes on in the goroutine of the caller.
	if err := group.Wait(); err != nil {
		panic(err)
	}
	return seen
}

// keepsCtime reports whether a folder's filesystem is known to keep true
// ctimes by this machine's clock. FAT has none, FUSE and NFS promise nothing,
// and tmpfs misses a write through a mapping.
func keepsCtime(folder string) bool {
	const zfs = 0x2fc12fc1
	var disk unix.Statfs_t
	return unix.Statfs(folder, &disk) == nil && slices.Contains([]uint32{
		unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.BCACHEFS_SUPER_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfs,
	}, uint32(disk.Type))
}
