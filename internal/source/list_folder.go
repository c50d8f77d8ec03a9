package source

import (
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"
	"golang.org/x/text/encoding/unicode"
)

// addFolder adds every file below a folder.
func (l *lister) addFolder(ctx context.Context, dir string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	entries, err := os.ReadDir(l.diskPath(dir))
	if err != nil {
		return unreadableError(err)
	}

	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		isDir, err := l.add(name, false)
		if err != nil {
			return err
		}
		if !isDir {
			continue
		}
		if err := l.addFolder(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// addFolderWithIgnores adds the files below a folder of a project that is outside git, and obeys its .gitignore files.
// The folder is given as the segments of its path. ignored holds the patterns from the folders above it.
func (l *lister) addFolderWithIgnores(ctx context.Context, dir []string, ignored []gitignore.Pattern) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	folder := l.diskPath(filepath.Join(dir...))
	entries, err := os.ReadDir(folder)
	if err != nil && !isGone(err) {
		return unreadableError(err)
	}
	if slices.ContainsFunc(entries, isIgnoreFile) {
		patterns, err := readIgnoreFile(filepath.Join(folder, ".gitignore"), dir)
		if err != nil {
			return unreadableError(err)
		}
		ignored = slices.Concat(ignored, patterns)
	}

	matcher := gitignore.NewMatcher(ignored)
	for _, entry := range entries {
		segments := slices.Concat(dir, []string{entry.Name()})
		if entry.Name() == ".git" || matcher.Match(segments, entry.IsDir()) {
			continue
		}
		isDir, err := l.add(path.Join(segments...), false)
		if err != nil {
			return err
		}
		if !isDir {
			continue
		}
		if err := l.addFolderWithIgnores(ctx, segments, ignored); err != nil {
			return err
		}
	}
	return nil
}

func isIgnoreFile(entry fs.DirEntry) bool {
	return entry.Name() == ".gitignore" && entry.Type().IsRegular()
}

// readIgnoreFile returns the patterns of a .gitignore file, which apply below the folder dir.
func readIgnoreFile(name string, dir []string) ([]gitignore.Pattern, error) {
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	text, err := unicode.UTF8BOM.NewDecoder().String(string(data))
	if err != nil {
		return nil, err
	}

	var patterns []gitignore.Pattern
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n")
		if strings.TrimSpace(line) != "" && line[0] != '#' {
			patterns = append(patterns, gitignore.ParsePattern(line, dir))
		}
	}
	return patterns, nil
}
