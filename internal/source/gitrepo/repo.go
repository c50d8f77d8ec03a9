// Package gitrepo asks the git program about a checkout: its files, its commit, what has changed, and its history.
// It never writes to the user's repository or working tree.
package gitrepo

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/ingot-ci/ingot/internal/source/gitcmd"
)

// Repo is a folder in a checkout, which need not be the checkout's top. It is safe for concurrent use.
type Repo struct {
	// top and dir are the absolute paths of the checkout and of the folder.
	top, dir string
	// env and config are passed to git.
	env, config []string
}

// Open returns the Repo of dir, which must be absolute and have no links in it. It returns nil if dir is in no
// checkout, or if its checkout ignores it.
func Open(ctx context.Context, dir string) *Repo {
	top := dir
	for !hasGitDir(top) {
		parent := filepath.Dir(top)
		if parent == top {
			return nil
		}
		top = parent
	}

	repo := &Repo{top: top, dir: dir}
	if top != dir && repo.isIgnored(ctx) {
		return nil
	}
	return repo
}

// OpenBare returns the Repo of a bare repository, in which git runs with the variables of env. Only the methods that
// need no working tree may be called.
func OpenBare(dir string, env []string) *Repo {
	return &Repo{top: dir, dir: dir, env: append([]string{"GIT_DIR=" + dir}, env...)}
}

func hasGitDir(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	return err == nil
}

func (r *Repo) isIgnored(ctx context.Context) bool {
	_, err := r.Git().Output(ctx, "check-ignore", "--quiet", ".")
	return err == nil
}

// Git returns a gitcmd.Git that runs in the folder.
func (r *Repo) Git() gitcmd.Git {
	return gitcmd.Git{Dir: r.dir, Env: r.env, Config: r.config}
}

// Top returns the top of the checkout, and the folder's path from there, which is empty for the top itself.
func (r *Repo) Top() (top, path string) {
	return r.top, filepath.ToSlash(strings.TrimSuffix(r.prefix(), "/"))
}

// At returns the folder at a path from the top, or nil if the path leaves the checkout.
func (r *Repo) At(path string) *Repo {
	if path != "" && !filepath.IsLocal(path) {
		return nil
	}
	return &Repo{top: r.top, dir: filepath.Join(r.top, path)}
}

// Nested returns the submodule or other repository at a path from the folder, or nil if there is none.
func (r *Repo) Nested(name string) *Repo {
	dir := filepath.Join(r.dir, name)
	if dir == r.dir || !hasGitDir(dir) {
		return nil
	}
	// A tracked folder may have become a link to some other checkout.
	for folder := dir; len(folder) > len(r.dir); folder = filepath.Dir(folder) {
		info, err := os.Lstat(folder)
		if err != nil || !info.IsDir() {
			return nil
		}
	}
	return &Repo{top: dir, dir: dir}
}

// Strict returns a Repo for the same folder in which git notices changes of file modes and links, whatever the
// clone's own settings are.
func (r *Repo) Strict() *Repo {
	return &Repo{top: r.top, dir: r.dir, config: []string{"core.fileMode=true", "core.symlinks=true"}}
}

// prefix returns the folder's path from the top with a final slash, or "" for the top itself.
func (r *Repo) prefix() string {
	return strings.TrimPrefix(strings.TrimPrefix(r.dir+"/", r.top), "/")
}

// gitPath returns the absolute path of a file in .git. A linked worktree shares some files with the main one.
func (r *Repo) gitPath(ctx context.Context, name string) (string, error) {
	path, err := r.Git().Line(ctx, "rev-parse", "--git-path", name)
	if err != nil {
		return "", err
	}
	if filepath.IsAbs(path) {
		return path, nil
	}
	return filepath.Join(r.dir, path), nil
}
