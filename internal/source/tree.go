package source

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"github.com/ingot-ci/ingot/internal/fault/panics"
	"github.com/ingot-ci/ingot/internal/store/archive"
)

// ErrChanged is the error for a file that was edited while it was being read.
// A fresh Tree may succeed.
var ErrChanged = errors.New("changed while ingot was reading it")

type file struct {
	path string
	stat stat
	mode fs.FileMode
	// vouched is true where the file has that hash for as long as it has that stat.
	vouched bool
	// steady is true if it still had that stat after it was read.
	steady bool
	// The rest is set once the file is hashed.
	hashed bool
	size   int64
	link   string
	sum    [sha256.Size]byte
}

// Tree is a project's source files. It is not safe for concurrent use.
type Tree struct {
	options  Options
	files    []file
	gaps     map[gapReason][]string
	selected map[string]Set
	digests  map[setID]digest.Digest
	// listed is a moment before any file's stat was taken.
	listed time.Time
	// devices says for each filesystem whether its stats can be trusted.
	devices map[uint64]bool
	// learnt is the work that a saved stat cache would spare, in bytes.
	learnt int64
}

// setID is the same for jobs that share a Set, because they have the same globs.
type setID struct {
	first  *int32
	length int
}

// Digest identifies the paths, modes and contents of a set. Each file is read
// once, however many sets hold it.
func (t *Tree) Digest(ctx context.Context, set Set) (digest.Digest, error) {
	id := setID{length: len(set)}
	if len(set) > 0 {
		id.first = &set[0]
	}
	if known, found := t.digests[id]; found {
		return known, nil
	}
	var unread Set
	for _, i := range set {
		if !t.files[i].hashed {
			unread = append(unread, i)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for batch := range slices.Chunk(unread, 64) {
		group.Go(panics.Guard(func() error {
			buffer := make([]byte, copyBuffer)
			for _, i := range batch {
				if err := errors.Join(ctx.Err(), t.hash(&t.files[i], buffer)); err != nil {
					return err
				}
			}
			return nil
		}))
	}
	if err := group.Wait(); err != nil {
		return "", err
	}
	for _, i := range unread {
		t.vouch(&t.files[i])
	}
	digester := digest.SHA256.Digester()
	_ = t.WriteListing(set, digester.Hash())
	t.digests[id] = digester.Digest()
	return t.digests[id], nil
}

const copyBuffer = 64 << 10

func (t *Tree) hash(f *file, buffer []byte) (err error) {
	if f.mode.Type() == fs.ModeSymlink {
		f.link, err = os.Readlink(filepath.Join(t.options.Root, f.path))
		if err != nil {
			return readError(f, err)
		}
		f.sum = sha256.Sum256([]byte(f.link))
	} else if f.size, f.sum, err = t.read(f, io.Discard, buffer); err != nil {
		return err
	}
	f.hashed = true
	return nil
}

// read copies a file to w, and returns the size and hash of what it copied.
func (t *Tree) read(f *file, w io.Writer, buffer []byte) (size int64, sum [sha256.Size]byte, err error) {
	opened, err := os.OpenFile(filepath.Join(t.options.Root, f.path), readFlags, 0)
	if err != nil {
		return 0, sum, readError(f, err)
	}
	defer opened.Close()
	var r io.Reader = struct{ io.Reader }{opened} // Hides WriteTo, which would ignore the buffer.
	if f.hashed {
		r = io.LimitReader(r, f.size)
	}
	hash := sha256.New()
	size, err = io.CopyBuffer(io.MultiWriter(hash, w), r, buffer)
	if errors.Is(err, syscall.EISDIR) {
		err = readError(f, err)
	}
	f.steady = hasStat(opened, f.stat)
	return size, [sha256.Size]byte(hash.Sum(nil)), err
}

func readError(f *file, err error) error {
	if isGone(err) ||
		errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.EISDIR) || errors.Is(err, syscall.EINVAL) {
		return fmt.Errorf("%s %w", f.path, ErrChanged)
	}
	return unreadable(err)
}

// Pack writes a set, after Digest has hashed it, as a tar archive. It fails
// with ErrChanged unless the bytes packed are the bytes hashed. The archive
// also gets the folders above each of the other paths.
func (t *Tree) Pack(ctx context.Context, set Set, w io.Writer, others ...string) error {
	out := archive.NewWriter(w)
	buffer := make([]byte, copyBuffer)
	folders := map[string]bool{}
	addFolders := func(name string) (err error) {
		for end := range len(name) {
			if folder := name[:end]; name[end] == '/' && !folders[folder] && err == nil {
				folders[folder] = true
				err = out.Add(archive.Entry{Path: folder, Mode: fs.ModeDir | 0o755})
			}
		}
		return err
	}
	for _, name := range others {
		if err := addFolders(name); err != nil {
			return err
		}
	}
	for _, i := range set {
		f := &t.files[i]
		if err := errors.Join(ctx.Err(), addFolders(f.path), out.Add(archive.Entry{Path: f.path, Mode: f.mode, Size: f.size, Link: f.link})); err != nil {
			return err
		}
		if !f.mode.IsRegular() {
			continue
		}
		if _, sum, err := t.read(f, out, buffer); err != nil {
			return err
		} else if sum != f.sum {
			f.vouched = false
			return fmt.Errorf("%s %w", f.path, ErrChanged)
		}
	}
	return out.Close()
}
