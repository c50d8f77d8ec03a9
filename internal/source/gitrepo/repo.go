// Package gitrepo asks the git program about a checkout, fetches included files from remotes, and keeps
// the server's mirrors. It never writes to the user's repository or working tree.
package gitrepo

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Repo is a folder in a checkout. It is safe for concurrent use.
type Repo struct {
	top, dir    string
	env, config []string
}

// Open returns nil if dir, which is absolute and has no links in it, is not in
// a checkout. A folder that its checkout ignores is on its own.
func Open(ctx context.Context, dir string) *Repo {
	r := &Repo{top: dir, dir: dir}
	for !hasGitDir(r.top) {
		if filepath.Dir(r.top) == r.top {
			return nil
		}
		r.top = filepath.Dir(r.top)
	}
	if r.top != dir {
		if _, err := r.git().output(ctx, "check-ignore", "--quiet", "."); err == nil {
			return nil
		}
	}
	return r
}

// Nested returns the submodule or repository at a relative path, or nil.
func (r *Repo) Nested(name string) *Repo {
	dir := filepath.Join(r.dir, name)
	if dir == r.dir || !hasGitDir(dir) {
		return nil
	}
	// A tracked folder may have become a link to some other checkout.
	for folder := dir; len(folder) > len(r.dir); folder = filepath.Dir(folder) {
		if info, err := os.Lstat(folder); err != nil || !info.IsDir() {
			return nil
		}
	}
	return &Repo{top: dir, dir: dir}
}

func hasGitDir(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	return err == nil
}

func (r *Repo) git() git { return git{dir: r.dir, env: r.env, config: r.config} }

// prefix is the folder's path from the top with a final slash, or "".
func (r *Repo) prefix() string {
	return strings.TrimPrefix(strings.TrimPrefix(r.dir+"/", r.top), "/")
}

// gitPath locates a file of the repository, which a linked worktree may share.
func (r *Repo) gitPath(ctx context.Context, name string) (string, error) {
	found, err := r.git().line(ctx, "rev-parse", "--git-path", name)
	if !filepath.IsAbs(found) {
		found = filepath.Join(r.dir, found)
	}
	return found, err
}

// File is a path that git tracks or would add. It may be gone from the disk.
type File struct {
	// Path is relative to the folder.
	Path    string
	Tracked bool
	// Sparse is true for a tracked file that git does not expect on the disk.
	Sparse bool
	// Unreadable is true for a folder that git could not look into.
	Unreadable bool
}

// unreadableFolder finds the only sign that git gives of such a folder. Its path is from the top.
var unreadableFolder = regexp.MustCompile(`(?m)^warning: could not open directory '(.+/)': Permission denied$`)

// Files lists the folder. A submodule or nested repository is a single entry,
// and a file with a merge conflict has one for each side.
func (r *Repo) Files(ctx context.Context) ([]File, error) {
	g := r.git()
	g.env = slices.Concat(g.env, []string{"LC_ALL=C"})
	out, warnings, err := g.outputAndWarnings(ctx, "ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard")
	files := make([]File, 0, strings.Count(out, "\x00"))
	for record := range records(out) {
		tag, name, _ := strings.Cut(record, " ")
		files = append(files, File{Path: name, Tracked: tag != "?", Sparse: tag == "S"})
	}
	for _, match := range unreadableFolder.FindAllStringSubmatch(warnings, -1) {
		files = append(files, File{Path: strings.TrimPrefix(match[1], r.prefix()), Unreadable: true})
	}
	return files, err
}
