package gitrepo

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
)

// Origin returns the checkout's remote without scheme and credentials, or "".
func (r *Repo) Origin(ctx context.Context) string {
	// This fails where there is no remote.
	out, _ := r.git().output(ctx, "config", "--get-regexp", `^remote\..*\.url$`)
	remote := ""
	for line := range strings.Lines(out) {
		if key, value, _ := strings.Cut(strings.TrimSpace(line), " "); remote == "" || key == "remote.origin.url" {
			remote = value
		}
	}
	if remote == "" {
		return ""
	}
	return plainRemote(remote, r.top)
}

// Top returns the top of the checkout, and the folder's path from there, which is empty for the top.
func (r *Repo) Top() (top, path string) {
	return r.top, filepath.ToSlash(strings.TrimSuffix(r.prefix(), "/"))
}

// At returns the folder at a path from the top, or nil if that leads elsewhere.
func (r *Repo) At(path string) *Repo {
	if path != "" && !filepath.IsLocal(path) {
		return nil
	}
	return &Repo{top: r.top, dir: filepath.Join(r.top, path)}
}

// Head returns the commit that is checked out.
func (r *Repo) Head(ctx context.Context) (string, error) {
	return r.git().line(ctx, "rev-parse", "--verify", "HEAD")
}

// Strict returns the folder as seen by a git that minds modes and links, whatever the clone's settings are.
func (r *Repo) Strict() *Repo {
	return &Repo{top: r.top, dir: r.dir, config: []string{"core.fileMode=true", "core.symlinks=true"}}
}

// Hides reports whether the folder, less the absolute paths in omit, may differ from its commit where git sees no
// change: it converts line ends, overlooks a file as in a sparse checkout, or tracks one that is omitted.
func (r *Repo) Hides(ctx context.Context, omit []string) (bool, error) {
	if converts, _ := r.git().line(ctx, "config", "--type=bool-or-str", "core.autocrlf"); converts == "true" {
		return true, nil
	}
	omit = slices.DeleteFunc(slices.Clone(omit), func(path string) bool { return !within(r.dir, path) })
	out, err := r.git().output(ctx, "ls-files", "-z", "-v", "--recurse-submodules")
	for record := range records(out) {
		if record[0] != 'H' || slices.ContainsFunc(omit,
			func(path string) bool { return within(path, filepath.Join(r.dir, record[2:])) }) {
			return true, nil
		}
	}
	return false, err
}

// Tracks reports whether a file in the folder is in the index.
func (r *Repo) Tracks(ctx context.Context, name string) bool {
	out, _ := r.git().output(ctx, "ls-files", "-z", "--", ":(literal)"+name)
	return out != ""
}
