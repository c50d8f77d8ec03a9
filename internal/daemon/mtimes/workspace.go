package mtimes

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/ingot-ci/ingot/internal/store/archive"
)

// instant is a time in nanoseconds since 1970.
type instant = int64

// checksum is the hash of a file's content, or of a link's target. The zero checksum means that it is not known.
type checksum = [sha256.Size]byte

// stat is the part of a file's status that shows a change: while it stays the same, so does the content.
type stat struct {
	Inode uint64
	Size  int64
	Mtime instant
	Ctime instant
}

// file is a regular file or a link in the workspace.
type file struct {
	stat   stat
	isLink bool
	sum    checksum
	// floor is the earliest mtime that the file may have for the step; see ledger.
	floor instant
}

// isDelivered reports whether the file is source or an artifact that no step has touched. Those arrive with one
// fixed mtime.
func (f *file) isDelivered() bool {
	return f.stat.Mtime == archive.Epoch.UnixNano()
}

// workspaceFiles holds files by their path in the workspace, which starts with a slash.
type workspaceFiles map[string]*file

// listFiles returns the files of a workspace, without their sums. It finds none if a step has removed the workspace.
func listFiles(ctx context.Context, workspace string) (workspaceFiles, error) {
	info, err := os.Lstat(workspace)
	if errors.Is(err, fs.ErrNotExist) || (err == nil && !info.IsDir()) {
		return workspaceFiles{}, nil
	}

	// On a freshly mounted overlay each stat is slow, so the walk uses all cores.
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2 * runtime.GOMAXPROCS(0))
	walk := &walker{workspace: workspace, group: group, files: workspaceFiles{}}
	group.Go(func() error { return walk.addFolder(ctx, "") })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return walk.files, nil
}

// walker collects the files of a workspace on several goroutines.
type walker struct {
	workspace string
	group     *errgroup.Group

	mu    sync.Mutex
	files workspaceFiles
}

func (w *walker) addFolder(ctx context.Context, folder string) error {
	entries, err := os.ReadDir(w.workspace + folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := w.addEntry(ctx, folder+"/"+entry.Name(), entry.Type()); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) addEntry(ctx context.Context, name string, kind fs.FileMode) error {
	if kind.IsDir() {
		// To wait for a free goroutine could deadlock, as all of them may be waiting here.
		if w.group.TryGo(func() error { return w.addFolder(ctx, name) }) {
			return nil
		}
		return w.addFolder(ctx, name)
	}
	if !kind.IsRegular() && kind != fs.ModeSymlink {
		return nil
	}

	var status unix.Stat_t
	if err := unix.Lstat(w.workspace+name, &status); err != nil {
		return err
	}
	found := &file{
		stat:   stat{Inode: status.Ino, Size: status.Size, Mtime: status.Mtim.Nano(), Ctime: status.Ctim.Nano()},
		isLink: kind == fs.ModeSymlink,
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.files[name] = found
	return nil
}

// fillInSums sets the sum of each file. It reads only the files that no ledger recognises by their stat.
func fillInSums(ctx context.Context, workspace string, files workspaceFiles, ledgers []*ledger) error {
	var unknown []string
	for name, file := range files {
		sum, isKnown := knownSum(ledgers, name, file.stat)
		if isKnown {
			file.sum = sum
		} else {
			unknown = append(unknown, name)
		}
	}

	const bufferSize = 64 << 10
	namesPerCore := len(unknown)/runtime.GOMAXPROCS(0) + 1
	var group errgroup.Group
	for names := range slices.Chunk(unknown, namesPerCore) {
		group.Go(func() error {
			buffer := make([]byte, bufferSize)
			for _, name := range names {
				if err := ctx.Err(); err != nil {
					return err
				}
				if err := files[name].readSum(workspace+name, buffer); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// knownSum returns a file's sum from the first ledger that has seen the file with this stat.
func knownSum(ledgers []*ledger, name string, current stat) (checksum, bool) {
	for _, ledger := range ledgers {
		if record := ledger.Files[name]; record != nil && record.Stat == current {
			return record.Sum, true
		}
	}
	return checksum{}, false
}

// readSum sets the file's sum from what is at the path.
func (f *file) readSum(path string, buffer []byte) error {
	if f.isLink {
		target, err := os.Readlink(path)
		if err != nil {
			return err
		}
		f.sum = sha256.Sum256([]byte("link\x00" + target))
		return nil
	}

	content, err := os.Open(path)
	if err != nil {
		return err
	}
	defer content.Close()
	hash := sha256.New()
	// Hiding the file's WriteTo method makes CopyBuffer use the buffer, and not allocate one for each file.
	if _, err := io.CopyBuffer(hash, struct{ io.Reader }{content}, buffer); err != nil {
		return err
	}
	f.sum = checksum(hash.Sum(nil))
	return nil
}
