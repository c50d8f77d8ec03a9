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
	"cmp"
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

	"golang.org/x/sync/errgroup"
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

// Step is a step as it is known from run to run.
type Step struct {
	Name, Image string
}

func (s Step) bit() stepSet {
	hash := fnv.New64a()
	_, _ = io.WriteString(hash, s.Name)
	return 1 << (hash.Sum64() % 64)
}

// Visit is one step's use of some mounts.
type Visit struct {
	mounts []Mount
	began  instant
	files  map[string]*file
}

// Begin prepares a workspace for a step that is about to run with the mounts.
// Nothing else may be using the workspace or the ledgers.
func Begin(ctx context.Context, workspace string, step Step, mounts []Mount) (*Visit, error) {
	v := &Visit{mounts: mounts, began: time.Now().UnixNano()}
	ledgers := make([]*ledger, len(mounts))
	for i, m := range mounts {
		ledgers[i] = readLedger(m, v.began)
	}
	var err error
	if v.files, err = scan(ctx, workspace, ledgers); err != nil {
		return nil, err
	}
	for i, l := range ledgers {
		l.present(v.files, step, v.began)
		if err := l.write(mounts[i]); err != nil {
			return nil, err
		}
	}
	// An overlay copies each file up and waits for the disk. Many can wait together.
	const together = 32
	var group errgroup.Group
	group.SetLimit(together)
	for name, f := range v.files {
		if f.stat.Mtime < f.floor {
			f.stat.Mtime = f.floor
			group.Go(func() error {
				floor := unix.NsecToTimespec(f.floor)
				if err := unix.UtimesNanoAt(unix.AT_FDCWD, workspace+name, []unix.Timespec{floor, floor}, unix.AT_SYMLINK_NOFOLLOW); err != nil {
					return &fs.PathError{Op: "set mtime", Path: name, Err: err}
				}
				return nil
			})
		}
	}
	return v, group.Wait()
}

// End records what the step wrote. Nothing else may be using the ledgers.
func (v *Visit) End(ctx context.Context, workspace string) error {
	written := map[string]stat{}
	err := walk(ctx, workspace, func(name string, f *file) error {
		if before := v.files[name]; before == nil || before.stat.Mtime != f.stat.Mtime || before.stat.Size != f.stat.Size {
			written[name] = f.stat
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, m := range v.mounts {
		l := readLedger(m, time.Now().UnixNano())
		l.finish(written, v.began)
		err = errors.Join(err, l.write(m))
	}
	return err
}

// walk visits each file and link below a folder, which a step may have removed.
func walk(ctx context.Context, folder string, visit func(name string, f *file) error) error {
	err := filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() && entry.Type() != fs.ModeSymlink {
			return cmp.Or(err, ctx.Err())
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		raw := info.Sys().(*syscall.Stat_t)
		return visit(path[len(folder):], &file{stat: stat{raw.Ino, raw.Size, raw.Mtim.Nano(), raw.Ctim.Nano()}, isLink: entry.Type() == fs.ModeSymlink})
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// scan hashes the workspace's files, except those that a ledger knows by their stat.
func scan(ctx context.Context, workspace string, ledgers []*ledger) (map[string]*file, error) {
	files := map[string]*file{}
	buffer := make([]byte, 64<<10)
	return files, walk(ctx, workspace, func(name string, f *file) (err error) {
		files[name] = f
		for _, l := range ledgers {
			if known := l.Files[name]; known != nil && known.Stat == f.stat {
				f.sum = known.Sum
				return nil
			}
		}
		f.sum, err = contentSum(workspace+name, f.isLink, buffer)
		return err
	})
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
