package gitrepo

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/ingot-ci/ingot/internal/fault"
)

// Export writes the folder's files as of a commit into the empty folder dest,
// as a checkout on Linux would have them, with submodules and without any .git.
func (r *Repo) Export(ctx context.Context, commit, dest string) error {
	commit, err := r.commit(ctx, commit)
	if err != nil {
		return err
	}
	gitDir, err := r.git().line(ctx, "rev-parse", "--absolute-git-dir")
	if err != nil {
		return err
	}
	dest, err = filepath.Abs(dest)
	if err != nil {
		return err
	}
	// The .gitattributes files above the folder apply to it, so git must write
	// it at its full path. Staging in dest keeps the move on one file system.
	stage, err := os.MkdirTemp(dest, ".ingot-export-")
	if err != nil {
		return scratchError(err)
	}
	defer scratch(stage).remove()
	if err := (checkout{gitDir: gitDir, original: r.top, dest: stage}).write(ctx, commit, r.prefix()); err != nil {
		return err
	}
	folder := filepath.Join(stage, r.prefix())
	entries, err := os.ReadDir(folder)
	if err != nil {
		return fault.Mistake(fmt.Errorf("commit %s has no folder %s", commit, r.prefix()),
			"choose a commit that has the project")
	}
	for _, entry := range entries {
		if err := os.Rename(filepath.Join(folder, entry.Name()), filepath.Join(dest, entry.Name())); err != nil {
			return scratchError(err)
		}
	}
	return nil
}

// checkout is a second working tree for a repository, which knows nothing of it.
type checkout struct {
	gitDir string
	// original is the user's working tree. That of a submodule may be gone.
	original string
	dest     string
	env      []string
}

func (c checkout) git() git {
	return git{
		dir: c.dest,
		env: append([]string{"GIT_DIR=" + c.gitDir, "GIT_WORK_TREE=" + c.dest}, c.env...),
		config: []string{
			"core.sparseCheckout=false", "index.sparse=false", "core.symlinks=true", "core.autocrlf=false",
			"core.eol=lf", "submodule.recurse=false",
		},
	}
}

// write checks out the paths that begin with prefix.
func (c checkout) write(ctx context.Context, commit, prefix string) error {
	submodules, err := c.writeFiles(ctx, commit, prefix)
	if err != nil {
		return err
	}
	for _, sub := range submodules {
		inner, err := c.locate(ctx, commit, sub)
		if err == nil {
			err = inner.write(ctx, sub.commit, "")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// writeFiles leaves an empty folder for each submodule.
func (c checkout) writeFiles(ctx context.Context, commit, prefix string) ([]submodule, error) {
	tmp, err := newScratch()
	if err != nil {
		return nil, err
	}
	defer tmp.remove()
	g := c.git()
	g.env = append(g.env, "GIT_INDEX_FILE="+tmp.path("index"))
	if _, err := g.output(ctx, "read-tree", commit); err != nil {
		return nil, incomplete(err)
	}
	out, err := g.output(ctx, "ls-files", "-z", "--stage")
	if err != nil {
		return nil, err
	}
	var names strings.Builder
	var submodules []submodule
	for record := range records(out) {
		// The record is "mode id stage\tpath".
		if head, name, _ := strings.Cut(record, "\t"); strings.HasPrefix(name, prefix) {
			names.WriteString(name + "\x00")
			if fields := strings.Fields(head); fields[0] == submoduleMode {
				submodules = append(submodules, submodule{path: name, commit: fields[1]})
			}
		}
	}
	if _, err := g.withInput(names.String()).output(ctx, "checkout-index", "-z", "--stdin"); err != nil {
		return nil, incomplete(err)
	}
	return submodules, nil
}

// incomplete names the usual reason why git cannot read a commit's objects.
func incomplete(err error) error {
	if exitCode(err) <= 0 {
		return err
	}
	return fault.WithFix(err, "if this is a partial clone, clone again without --filter; otherwise run `git fsck`")
}

type submodule struct {
	path, commit string
}

// locate finds a repository that has the submodule's commit. One that has been
// moved or removed since is still under .git/modules, by its name.
func (c checkout) locate(ctx context.Context, parent string, sub submodule) (checkout, error) {
	inner := checkout{original: filepath.Join(c.original, sub.path), dest: filepath.Join(c.dest, sub.path)}
	candidates := []string{filepath.Join(inner.original, ".git")}
	// These fail where there is no .gitmodules, which leaves the one candidate.
	out, _ := c.git().output(ctx, "config", "-z", "--no-includes", "--blob", parent+":.gitmodules",
		"--get-regexp", `^submodule\..*\.path$`)
	common, _ := c.git().line(ctx, "rev-parse", "--git-common-dir")
	for record := range records(out) {
		key, value, _ := strings.Cut(record, "\n")
		if name := strings.TrimSuffix(strings.TrimPrefix(key, "submodule."), ".path"); value == sub.path &&
			filepath.IsLocal(name) {
			candidates = append(candidates, filepath.Join(c.gitDir, "modules", name),
				filepath.Join(common, "modules", name))
		}
	}
	for _, inner.gitDir = range candidates {
		if id, _ := inner.git().findCommit(ctx, sub.commit); id != "" {
			return inner, nil
		}
	}
	if ctx.Err() != nil {
		return inner, context.Cause(ctx)
	}
	return inner, fault.Mistake(fmt.Errorf("the submodule %s does not have its commit %s here", inner.original,
		sub.commit),
		"run `git submodule update --init --recursive`, then `git fetch` in the submodule")
}
