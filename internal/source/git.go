package source

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/ingot-ci/ingot/internal/gitrepo"
)

// MissingSubmodules returns the submodules that are not checked out.
func (t *Tree) MissingSubmodules() []string { return t.missing }

// listCheckout adds what git tracks or would add in repo, which is at root/dir,
// and goes on into submodules and nested repositories.
func (l *lister) listCheckout(ctx context.Context, repo *gitrepo.Repo, dir string) error {
	files, err := repo.Files(ctx)
	if err != nil {
		return err
	}
	for _, f := range files {
		// git ends a nested repository's path with a slash.
		name := strings.TrimSuffix(f.Path, "/")
		if dir != "." {
			name = dir + "/" + name
		}
		isDir, err := l.add(name, f.Tracked)
		if err == nil && isDir {
			if nested := repo.Nested(f.Path); nested != nil {
				err = l.listCheckout(ctx, nested, name)
			} else if content, _ := os.ReadDir(filepath.Join(l.root, name)); f.Tracked && len(content) == 0 {
				l.missing = append(l.missing, name)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
