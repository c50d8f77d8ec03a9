package source

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/internal/source/gitrepo"
)

// listCheckout adds what git tracks or would add in repo, which is at root/dir,
// and goes on into submodules and nested repositories.
func (l *lister) listCheckout(ctx context.Context, repo *gitrepo.Repo, dir string) error {
	files, err := repo.Files(ctx)
	if err != nil {
		return err
	}
	for _, f := range files {
		// git ends a folder's path with a slash.
		name := strings.TrimSuffix(f.Path, "/")
		if dir != "." {
			name = dir + "/" + name
		}
		if f.Unreadable {
			if !covers(l.omit, name) && !covers(l.outputs, name) {
				l.leaveOut(name, gapUnreadable)
			}
			continue
		}
		if f.Sparse && l.isAbsent(name) {
			l.leaveOut(name, gapSparse)
			continue
		}
		isDir, err := l.add(name, f.Tracked)
		if err != nil {
			return err
		}
		if !isDir {
			continue
		}
		nested := repo.Nested(f.Path)
		// Where a tracked file has become a folder, git lists what is in it. It never looks into a submodule.
		isInside := func(other gitrepo.File) bool { return strings.HasPrefix(other.Path, f.Path+"/") }
		switch {
		case nested != nil:
			if err := l.listCheckout(ctx, nested, name); err != nil {
				return err
			}
		case f.Tracked && !slices.ContainsFunc(files, isInside):
			l.leaveOut(name, gapSubmodule)
		}
	}
	return nil
}

func (l *lister) isAbsent(name string) bool {
	_, err := os.Lstat(filepath.Join(l.root, name))
	return isGone(err)
}
