// Package source finds a project's files, hashes them, and freezes them into
// archives. Owners, mtimes, the umask and the checkout's path reach neither.
package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"
	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"
	"golang.org/x/text/encoding/unicode"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fault/panics"
	"github.com/ingot-ci/ingot/internal/source/gitrepo"
)

// Options says which files are the source.
type Options struct {
	// Root is absolute, and has no links in it.
	Root string
	// Omit holds absolute paths that are never source, such as a file of secrets.
	Omit []string
	// Outputs holds absolute paths that the run will write. They are left
	// out, and it is a mistake if git tracks a file in one.
	Outputs []string
	// Unfiltered says that Root holds an exported commit, all of which is source.
	// Neither git, .gitignore files, Omit nor Outputs apply.
	Unfiltered bool
	// Memory may be nil. With Reread, it is written but not read.
	Memory Memory
	Reread bool
}

type lister struct {
	*Tree
	root          string
	omit, outputs map[string]bool
	// plain remembers for a folder whether it, and each above it, is no link.
	plain map[string]bool

	// looking fills in earlier, the files of another listing, and seen, what is at their paths now.
	looking errgroup.Group
	earlier []file
	seen    []sighting
	// next is the index in earlier of the path that is likely to come next.
	next int
}

// List finds the source files. It does not read them yet.
func List(ctx context.Context, options Options) (*Tree, error) {
	return list(ctx, options, func() []file {
		if options.Memory == nil || options.Reread {
			return nil
		}
		data, _ := options.Memory.Read()
		return decodeStats(data)
	})
}

// Again lists the same source afresh, and leaves t as it is.
func (t *Tree) Again(ctx context.Context) (*Tree, error) {
	return list(ctx, t.options, func() []file { return t.files })
}

// Copy returns a Tree that another goroutine can use.
func (t *Tree) Copy() *Tree {
	copied := newTree(t.options)
	copied.files = slices.Clone(t.files)
	copied.gaps = t.gaps
	copied.listed = t.listed
	return copied
}

func newTree(options Options) *Tree {
	return &Tree{
		options:  options,
		listed:   time.Now(),
		selected: map[string]Set{},
		digests:  map[setID]digest.Digest{},
		devices:  map[uint64]bool{},
	}
}

func list(ctx context.Context, options Options, earlier func() []file) (*Tree, error) {
	l := &lister{
		Tree:    newTree(options),
		root:    options.Root,
		omit:    relativeTo(options.Root, options.Omit),
		outputs: relativeTo(options.Root, options.Outputs),
		plain:   map[string]bool{".": true},
	}
	// Most files are those of last time. They are looked at while git finds out which.
	l.looking.Go(panics.Guard(func() error {
		files := earlier()
		l.seen = lookAt(l.root, files)
		l.earlier = files
		l.files = make([]file, 0, len(files)+64)
		return nil
	}))
	defer func() { _ = l.looking.Wait() }()
	var err error
	if options.Unfiltered {
		l.omit = nil
		l.outputs = nil
		err = l.listAll(ctx, ".")
	} else if repo := gitrepo.Open(ctx, l.root); repo != nil {
		err = l.listCheckout(ctx, repo, ".")
	} else {
		err = l.listFolder(ctx, nil, nil)
	}
	if err := errors.Join(l.looking.Wait(), err); err != nil {
		return nil, err
	}
	slices.SortFunc(l.files, func(a, b file) int { return byPath(a, b.path) })
	// git lists a file with a merge conflict once for each side.
	l.files = slices.CompactFunc(l.files, func(a, b file) bool { return a.path == b.path })
	return l.Tree, nil
}

func relativeTo(root string, paths []string) map[string]bool {
	set := map[string]bool{}
	for _, name := range paths {
		if rel, err := filepath.Rel(root, name); err == nil && filepath.IsLocal(rel) {
			set[filepath.ToSlash(rel)] = true
		}
	}
	return set
}

// covers reports whether the set holds the path or a folder above it.
func covers(set map[string]bool, name string) bool {
	for ; len(set) > 0 && name != "."; name = folderAbove(name) {
		if set[name] {
			return true
		}
	}
	return false
}

// add takes in a file or link. It passes over anything else, and a path that
// git lists but that is gone.
func (l *lister) add(name string, tracked bool) (isDir bool, err error) {
	if covers(l.outputs, name) && tracked {
		return false, fault.Mistake(fmt.Errorf("the output would replace the source file %s, and a run never writes to the source", name), "give -o a folder of its own, and likewise --evidence, and --trace a file of its own")
	}
	if covers(l.omit, name) && tracked {
		l.leaveOut(name, gapOmitted)
	}
	if covers(l.omit, name) || covers(l.outputs, name) || !l.plainFolder(folderAbove(name)) {
		return false, nil
	}
	before, seen := l.recall(name)
	if seen.mode == 0 {
		seen, err = look(filepath.Join(l.root, name))
		if isGone(err) {
			return false, nil
		} else if err != nil {
			return false, unreadable(err)
		}
	}
	if seen.mode.IsRegular() || seen.mode == linkMode {
		f := file{path: name, mode: seen.mode, stat: seen.stat}
		if before == nil {
			l.learnt += fileCost / 4
		} else if before.vouched && before.mode == f.mode && before.stat == f.stat {
			f.vouched = true
			f.hashed = true
			f.size = f.stat.size
			f.sum = before.sum
		}
		l.files = append(l.files, f)
	} else if !seen.mode.IsDir() {
		l.leaveOut(name, gapSpecial)
	}
	return seen.mode.IsDir(), nil
}

// recall returns a file of the earlier listing, and what is at its path now.
func (l *lister) recall(name string) (*file, sighting) {
	_ = l.looking.Wait()
	if l.next >= len(l.earlier) || l.earlier[l.next].path != name {
		var found bool
		l.next, found = slices.BinarySearchFunc(l.earlier, name, byPath)
		if !found {
			return nil, sighting{}
		}
	}
	l.next++
	return &l.earlier[l.next-1], l.seen[l.next-1]
}

func folderAbove(name string) string {
	if slash := strings.LastIndexByte(name, '/'); slash >= 0 {
		return name[:slash]
	}
	return "."
}

// plainFolder is false where a tracked folder has become a link, through
// which its old files would seem to exist still.
func (l *lister) plainFolder(name string) bool {
	plain, known := l.plain[name]
	if !known {
		info, err := os.Lstat(filepath.Join(l.root, name))
		plain = l.plainFolder(folderAbove(name)) && (err != nil || info.IsDir())
		l.plain[name] = plain
	}
	return plain
}

// listAll adds every file below root/dir.
func (l *lister) listAll(ctx context.Context, dir string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	entries, err := os.ReadDir(filepath.Join(l.root, dir))
	if err != nil {
		return unreadable(err)
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		isDir, err := l.add(name, false)
		if err == nil && isDir {
			err = l.listAll(ctx, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// listFolder walks a project that is outside git, obeying its .gitignore files.
func (l *lister) listFolder(ctx context.Context, dir []string, ignored []gitignore.Pattern) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	folder := filepath.Join(l.root, filepath.Join(dir...))
	entries, err := os.ReadDir(folder)
	if err != nil && !isGone(err) {
		return unreadable(err)
	}
	if slices.ContainsFunc(entries,
		func(e fs.DirEntry) bool { return e.Name() == ".gitignore" && e.Type().IsRegular() }) {
		rules, err := readIgnoreFile(filepath.Join(folder, ".gitignore"), dir)
		if err != nil {
			return unreadable(err)
		}
		ignored = slices.Concat(ignored, rules)
	}
	matcher := gitignore.NewMatcher(ignored)
	for _, entry := range entries {
		parts := slices.Concat(dir, []string{entry.Name()})
		if entry.Name() == ".git" || matcher.Match(parts, entry.IsDir()) {
			continue
		}
		isDir, err := l.add(path.Join(parts...), false)
		if err == nil && isDir {
			err = l.listFolder(ctx, parts, ignored)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func readIgnoreFile(name string, dir []string) ([]gitignore.Pattern, error) {
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	text, err := unicode.UTF8BOM.NewDecoder().String(string(data))
	var patterns []gitignore.Pattern
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n")
		if strings.TrimSpace(line) != "" && line[0] != '#' {
			patterns = append(patterns, gitignore.ParsePattern(line, dir))
		}
	}
	return patterns, err
}

func isGone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func unreadable(err error) error {
	return fault.WithFix(fmt.Errorf("cannot read the source: %w", err), "make it readable, or list it in .gitignore")
}

// Root returns the folder that the tree was listed from.
func (t *Tree) Root() string { return t.options.Root }
