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

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"
	"github.com/opencontainers/go-digest"
	"golang.org/x/text/encoding/unicode"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/gitrepo"
)

// Options says which files are the source.
type Options struct {
	// Root is absolute, and has no links in it.
	Root string
	// Omit holds absolute paths that are never source, such as a file of secrets.
	Omit []string
	// Outputs holds absolute folders that the run will write. They are left
	// out, and it is a mistake if git tracks a file in one.
	Outputs []string
	// Unfiltered says that Root holds an exported commit, all of which is source.
	// Neither git, .gitignore files, Omit nor Outputs apply.
	Unfiltered bool
}

type lister struct {
	root          string
	omit, outputs map[string]bool
	// plain remembers for a folder whether it, and each above it, is no link.
	plain   map[string]bool
	files   []file
	missing []string
}

// List finds the source files. It does not read them yet.
func List(ctx context.Context, options Options) (*Tree, error) {
	l := &lister{
		root:    options.Root,
		omit:    relativeTo(options.Root, options.Omit),
		outputs: relativeTo(options.Root, options.Outputs),
		plain:   map[string]bool{".": true},
	}
	var err error
	if options.Unfiltered {
		l.omit, l.outputs = nil, nil
		err = l.listAll(ctx, ".")
	} else if repo := gitrepo.Open(ctx, l.root); repo != nil {
		err = l.listCheckout(ctx, repo, ".")
	} else {
		err = l.listFolder(ctx, nil, nil)
	}
	if err != nil {
		return nil, err
	}
	slices.SortFunc(l.files, func(a, b file) int { return strings.Compare(a.path, b.path) })
	// git lists a file with a merge conflict once for each side.
	files := slices.CompactFunc(l.files, func(a, b file) bool { return a.path == b.path })
	return &Tree{options: options, files: files, missing: l.missing, selected: map[string]Set{}, digests: map[setID]digest.Digest{}}, nil
}

// Again lists the same source afresh.
func (t *Tree) Again(ctx context.Context) (*Tree, error) {
	return List(ctx, t.options)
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
	for ; len(set) > 0 && name != "."; name = path.Dir(name) {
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
		return false, fault.Mistake(fmt.Errorf("the output folder holds the source file %s, and a run never writes to the source", name), "give -o a folder of its own")
	}
	if covers(l.omit, name) || covers(l.outputs, name) || !l.plainFolder(path.Dir(name)) {
		return false, nil
	}
	info, err := os.Lstat(filepath.Join(l.root, name))
	switch {
	case isGone(err):
		return false, nil
	case err != nil:
		return false, unreadable(err)
	case info.Mode().IsRegular() || info.Mode().Type() == fs.ModeSymlink:
		l.files = append(l.files, file{path: name, mode: normalMode(info.Mode())})
	}
	return info.IsDir(), nil
}

// plainFolder is false where a tracked folder has become a link, through
// which its old files would seem to exist still.
func (l *lister) plainFolder(name string) bool {
	plain, known := l.plain[name]
	if !known {
		info, err := os.Lstat(filepath.Join(l.root, name))
		plain = l.plainFolder(path.Dir(name)) && (err != nil || info.IsDir())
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
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == ".gitignore" && e.Type().IsRegular() }) {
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
		if line = strings.TrimRight(line, "\r\n"); strings.TrimSpace(line) != "" && line[0] != '#' {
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

func normalMode(mode fs.FileMode) fs.FileMode {
	switch {
	case mode.Type() == fs.ModeSymlink:
		return fs.ModeSymlink | 0o777
	case mode&0o100 != 0:
		return 0o755
	}
	return 0o644
}
