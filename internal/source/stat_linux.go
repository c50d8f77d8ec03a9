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

// readFlags opens a file safely although it may have become a link or a pipe since it was listed.
const readFlags = os.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK

// lstat describes what is at an absolute path, without following a link there.
func lstat(name string) (fileInfo, error) { return lstatAt(unix.AT_FDCWD, name) }

// lstatAt is like lstat, for a name in the folder that is open as folderFD.
func lstatAt(folderFD int, name string) (fileInfo, error) {
	var raw unix.Stat_t
	for {
		err := unix.Fstatat(folderFD, name, &raw, unix.AT_SYMLINK_NOFOLLOW)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return fileInfo{}, &fs.PathError{Op: "lstat", Path: name, Err: err}
		}
		return fileInfo{mode: modeOf(&raw), stat: statOf(&raw)}, nil
	}
}

// hasStat reports whether an open file is the one that was listed, and is unchanged.
func hasStat(opened *os.File, listed stat) bool {
	var raw unix.Stat_t
	err := unix.Fstat(int(opened.Fd()), &raw)
	return err == nil && statOf(&raw) == listed
}

func statOf(raw *unix.Stat_t) stat {
	return stat{
		size:   raw.Size,
		mtime:  raw.Mtim.Nano(),
		ctime:  raw.Ctim.Nano(),
		inode:  raw.Ino,
		device: uint64(raw.Dev), //nolint:unconvert // The field's type depends on the architecture.
	}
}

func modeOf(raw *unix.Stat_t) fs.FileMode {
	switch raw.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return fs.ModeDir
	case unix.S_IFLNK:
		return linkMode
	case unix.S_IFREG:
		if raw.Mode&ownerExecuteBit != 0 {
			return executableMode
		}
		return fileMode
	default:
		return fs.ModeIrregular
	}
}

// lstatAll describes what is now at the path of each file, using all cores. A path that fails gets the zero fileInfo.
func lstatAll(root string, files []file) []fileInfo {
	const batchSize = 512
	infos := make([]fileInfo, len(files))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for start := 0; start < len(files); start += batchSize {
		end := min(start+batchSize, len(files))
		group.Go(panics.Guard(func() error {
			lstatBatch(root, files[start:end], infos[start:end])
			return nil
		}))
	}
	// The only error is a panic, which goes on in the caller's goroutine.
	if err := group.Wait(); err != nil {
		panic(err)
	}
	return infos
}

// lstatBatch fills infos for sorted files. It keeps their folder open, so that the kernel has to look up only one name
// for each file.
func lstatBatch(root string, files []file, infos []fileInfo) {
	const folderFlags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC
	// No file is in the folder "/", as paths are relative. A folder that cannot be opened has the descriptor -1.
	openFolder := "/"
	folderFD := -1
	defer func() { _ = unix.Close(folderFD) }()

	for i := range files {
		folder, name := path.Split(files[i].path)
		if folder != openFolder {
			_ = unix.Close(folderFD)
			openFolder = folder
			folderFD, _ = unix.Open(filepath.Join(root, folder), folderFlags, 0)
		}
		infos[i], _ = lstatAt(folderFD, name)
	}
}

const zfsSuperMagic = 0x2fc12fc1

// ctimeFilesystems lists the filesystems that keep true ctimes, by this machine's clock. FAT has no ctimes, FUSE and
// NFS promise nothing, and tmpfs misses a write through a memory mapping.
var ctimeFilesystems = []uint32{
	unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
	unix.BCACHEFS_SUPER_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfsSuperMagic,
}

// keepsCtime reports whether a path is on one of ctimeFilesystems.
func keepsCtime(name string) bool {
	var filesystem unix.Statfs_t
	err := unix.Statfs(name, &filesystem)
	return err == nil && slices.Contains(ctimeFilesystems, uint32(filesystem.Type))
}
