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
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/ingot-ci/ingot/internal/store/archive"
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
	Name string
	// Recipe changes with the step's image, script and variables.
	Recipe string
	// Variables changes with those of any step of its job. It tells apart the jobs
	// that would build different things from the same files.
	Variables string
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
	var reading sync.WaitGroup
	for i, m := range mounts {
		reading.Go(func() { ledgers[i] = readLedger(m, v.began) })
	}
	var err error
	v.files, err = walk(ctx, workspace)
	reading.Wait()
	if err != nil {
		return nil, err
	}
	if err := sumAll(ctx, workspace, v.files, ledgers); err != nil {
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
	files, err := walk(ctx, workspace)
	if err != nil {
		return err
	}
	written := map[string]stat{}
	for name, f := range files {
		if before := v.files[name]; before == nil ||
			before.stat.Mtime != f.stat.Mtime || before.stat.Size != f.stat.Size {
			written[name] = f.stat
		}
	}
	for _, m := range v.mounts {
		l := readLedger(m, time.Now().UnixNano())
		l.finish(written, v.began)
		err = errors.Join(err, l.write(m))
	}
	return err
}

// walk finds each file and link below a folder, which a step may have removed.
// On a freshly mounted overlay each stat is slow, so it uses all cores.
func walk(ctx context.Context, root string) (map[string]*file, error) {
	var mu sync.Mutex
	files := map[string]*file{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2 * runtime.GOMAXPROCS(0))
	var visit func(folder string) error
	visit = func(folder string) error {
		entries, err := os.ReadDir(root + folder)
		for _, entry := range entries {
			name := folder + "/" + entry.Name()
			err = cmp.Or(err, ctx.Err())
			if err != nil {
				break
			} else if entry.IsDir() && !group.TryGo(func() error { return visit(name) }) {
				err = visit(name)
			} else if entry.Type().IsRegular() || entry.Type() == fs.ModeSymlink {
				var raw unix.Stat_t
				err = unix.Lstat(root+name, &raw)
				mu.Lock()
				files[name] = &file{
					stat:   stat{raw.Ino, raw.Size, raw.Mtim.Nano(), raw.Ctim.Nano()},
					isLink: entry.Type() == fs.ModeSymlink,
				}
				mu.Unlock()
			}
		}
		return err
	}
	if info, err := os.Lstat(root); errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
		return files, nil
	}
	group.Go(func() error { return visit("") })
	return files, group.Wait()
}

// sumAll fills in the sums of the files, and reads only those that no ledger knows by their stat.
func sumAll(ctx context.Context, workspace string, files map[string]*file, ledgers []*ledger) error {
	var unknown []string
	for name, f := range files {
		if i := slices.IndexFunc(ledgers, func(l *ledger) bool { return l.Files[name] != nil && l.Files[name].Stat == f.stat }); i >= 0 {
			f.sum = ledgers[i].Files[name].Sum
		} else {
			unknown = append(unknown, name)
		}
	}
	var group errgroup.Group
	for part := range slices.Chunk(unknown, len(unknown)/runtime.GOMAXPROCS(0)+1) {
		group.Go(func() (err error) {
			buffer := make([]byte, 64<<10)
			for _, name := range part {
				err = cmp.Or(err, ctx.Err())
				if err == nil {
					files[name].sum, err = contentSum(workspace+name, files[name].isLink, buffer)
				}
			}
			return err
		})
	}
	return group.Wait()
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
