// Package mtimes keeps tools that trust mtimes, such as make and cargo, right
// when their output lives in a cache mount.
//
// Source files all arrive with one old mtime, and a cached step's files with
// the time of its execution. Either would pass for older than an output that
// was made from different content. So each mount has a ledger of the content
// that its steps saw, and a file whose content differs is moved forward in
// time. All other files stay as they are, and the tool's work stays incremental.
package mtimes

import (
	"context"
	"crypto/sha256"
	"errors"
	"hash/fnv"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ingot-ci/ingot/internal/archive"
)

// Mount is a cache mount: the folder that steps see, and its ledger's file.
type Mount struct {
	Data, Ledger string
}

// stat is unchanged only for a file whose content is.
type stat struct {
	Inode        uint64
	Size         int64
	Mtime, Ctime instant
}

type file struct {
	stat   stat
	isLink bool
	sum    [sha256.Size]byte
	floor  instant
}

// delivered is true for source and artifacts that no step has touched.
func (f *file) delivered() bool {
	return f.stat.Mtime == archive.Epoch.UnixNano()
}

// Present prepares a workspace for a step that is about to run with the
// mounts. The step's name must be the same in every run. Nothing else may be
// using the workspace or the ledgers.
func Present(ctx context.Context, workspace, step string, mounts []Mount) error {
	now := time.Now().UnixNano()
	ledgers := make([]*ledger, len(mounts))
	for i, m := range mounts {
		ledgers[i] = readLedger(m, now)
	}
	files, err := scan(ctx, workspace, ledgers)
	if err != nil {
		return err
	}
	hash := fnv.New64a()
	_, _ = io.WriteString(hash, step)
	for i, l := range ledgers {
		l.present(files, 1<<(hash.Sum64()%64), now)
		if err := l.write(mounts[i]); err != nil {
			return err
		}
	}
	for name, f := range files {
		if f.stat.Mtime < f.floor {
			floor := unix.NsecToTimespec(f.floor)
			if err := unix.UtimesNanoAt(unix.AT_FDCWD, workspace+name, []unix.Timespec{floor, floor}, unix.AT_SYMLINK_NOFOLLOW); err != nil {
				return &fs.PathError{Op: "set mtime", Path: name, Err: err}
			}
		}
	}
	return nil
}

// scan hashes the workspace's files, except those that a ledger knows by their stat.
func scan(ctx context.Context, workspace string, ledgers []*ledger) (map[string]*file, error) {
	files := map[string]*file{}
	buffer := make([]byte, 64<<10)
	err := filepath.WalkDir(workspace, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() && entry.Type() != fs.ModeSymlink {
			return errors.Join(err, ctx.Err())
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		raw := info.Sys().(*syscall.Stat_t)
		f := &file{stat: stat{raw.Ino, raw.Size, raw.Mtim.Nano(), raw.Ctim.Nano()}, isLink: entry.Type() == fs.ModeSymlink}
		name := path[len(workspace):]
		files[name] = f
		for _, l := range ledgers {
			if known := l.Files[name]; known != nil && known.Stat == f.stat {
				f.sum = known.Sum
				return nil
			}
		}
		f.sum, err = contentSum(path, f.isLink, buffer)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		err = nil // An earlier step has removed the workspace.
	}
	return files, err
}

func contentSum(path string, isLink bool, buffer []byte) (sum [sha256.Size]byte, err error) {
	if isLink {
		target, err := os.Readlink(path)
		return sha256.Sum256([]byte("link\x00" + target)), err
	}
	content, err := os.Open(path)
	if err != nil {
		return sum, err
	}
	defer content.Close()
	hash := sha256.New()
	_, err = io.CopyBuffer(hash, struct{ io.Reader }{content}, buffer)
	return [sha256.Size]byte(hash.Sum(nil)), err
}
