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

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"github.com/ingot-ci/ingot/internal/archive"
	"github.com/ingot-ci/ingot/internal/glob"
)

// ErrChanged is the error for a file that was edited while it was being read.
// A fresh Tree may succeed.
var ErrChanged = errors.New("changed while ingot was reading it")

type file struct {
	path string
	mode fs.FileMode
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
	missing  []string
	selected map[string]Set
	digests  map[setID]digest.Digest
}

// setID is the same for jobs that share a Set, because they have the same globs.
type setID struct {
	first  *int32
	length int
}

// Set is some files of one Tree, in order. It must not be changed.
type Set []int32

// Union returns the files that are in either set.
func (s Set) Union(other Set) Set {
	if len(other) == 0 {
		return s
	}
	union := slices.Concat(s, other)
	slices.Sort(union)
	return slices.Compact(union)
}

// Minus returns the files of s that are not in other.
func (s Set) Minus(other Set) Set {
	if len(other) == 0 {
		return s
	}
	return slices.DeleteFunc(slices.Clone(s), func(i int32) bool {
		_, found := slices.BinarySearch(other, i)
		return found
	})
}

// All returns every file.
func (t *Tree) All() Set {
	return t.Select([]string{"."}, nil)
}

// Select returns the files that globs match, less those that the "!" globs
// of outer exclude.
func (t *Tree) Select(globs, outer []string) Set {
	key := fmt.Sprintf("%q%q", globs, outer)
	set, known := t.selected[key]
	if !known {
		list, outerList := glob.Compile(globs), glob.Compile(outer)
		for i := range t.files {
			if name := t.files[i].path; list.Match(name) && !outerList.Excludes(name) {
				set = append(set, int32(i))
			}
		}
		t.selected[key] = set
	}
	return set
}

// Filter returns the files of a set whose paths keep accepts.
func (t *Tree) Filter(set Set, keep func(path string) bool) Set {
	return slices.DeleteFunc(slices.Clone(set), func(i int32) bool { return !keep(t.files[i].path) })
}

// Has reports whether a single glob matches any file.
func (t *Tree) Has(pattern string) bool {
	matcher := glob.Compile([]string{pattern})[0]
	return slices.ContainsFunc(t.files, func(f file) bool { return matcher.Match(f.path) })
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
	unread := slices.DeleteFunc(slices.Clone(set), func(i int32) bool { return t.files[i].hashed })
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for batch := range slices.Chunk(unread, 64) {
		group.Go(func() error {
			buffer := make([]byte, copyBuffer)
			for _, i := range batch {
				if err := errors.Join(ctx.Err(), t.hash(&t.files[i], buffer)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return "", err
	}
	digester := digest.SHA256.Digester()
	var line []byte
	for _, i := range set {
		f := &t.files[i]
		line = append(fmt.Appendf(line[:0], "%o %s\x00", uint32(f.mode), f.path), f.sum[:]...)
		digester.Hash().Write(line)
	}
	t.digests[id] = digester.Digest()
	return t.digests[id], nil
}

const copyBuffer = 64 << 10

func (t *Tree) hash(f *file, buffer []byte) (err error) {
	if f.mode.Type() == fs.ModeSymlink {
		if f.link, err = os.Readlink(filepath.Join(t.options.Root, f.path)); err != nil {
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
	// The file may have become a link or a pipe since it was listed.
	opened, err := os.OpenFile(filepath.Join(t.options.Root, f.path), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return 0, sum, readError(f, err)
	}
	defer opened.Close()
	var r io.Reader = struct{ io.Reader }{opened} // Hides WriteTo, which would ignore the buffer.
	if f.hashed {
		r = io.LimitReader(r, f.size)
	}
	hash := sha256.New()
	if size, err = io.CopyBuffer(io.MultiWriter(hash, w), r, buffer); errors.Is(err, syscall.EISDIR) {
		err = readError(f, err)
	}
	return size, [sha256.Size]byte(hash.Sum(nil)), err
}

func readError(f *file, err error) error {
	if isGone(err) || errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.EISDIR) || errors.Is(err, syscall.EINVAL) {
		return fmt.Errorf("%s %w", f.path, ErrChanged)
	}
	return unreadable(err)
}

// Pack writes a set, after Digest has hashed it, as a tar archive. It fails
// with ErrChanged unless the bytes packed are the bytes hashed.
func (t *Tree) Pack(ctx context.Context, set Set, w io.Writer) error {
	out := archive.NewWriter(w)
	buffer := make([]byte, copyBuffer)
	folders := map[string]bool{}
	for _, i := range set {
		f := &t.files[i]
		for end := range len(f.path) {
			if folder := f.path[:end]; f.path[end] == '/' && !folders[folder] {
				folders[folder] = true
				if err := out.Add(archive.Entry{Path: folder, Mode: fs.ModeDir | 0o755}); err != nil {
					return err
				}
			}
		}
		if err := errors.Join(ctx.Err(), out.Add(archive.Entry{Path: f.path, Mode: f.mode, Size: f.size, Link: f.link})); err != nil {
			return err
		}
		if !f.mode.IsRegular() {
			continue
		}
		if _, sum, err := t.read(f, out, buffer); err != nil {
			return err
		} else if sum != f.sum {
			return fmt.Errorf("%s %w", f.path, ErrChanged)
		}
	}
	return out.Close()
}
