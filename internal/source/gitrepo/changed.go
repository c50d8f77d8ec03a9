package gitrepo

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/internal/source/gitcmd"
)

// submoduleMode is the file mode that git records for a submodule.
const submoduleMode = "160000"

// Change describes a path that differs between two sides.
type Change struct {
	// Nested is true if the path is a submodule, or another repository, on at least one side.
	Nested bool
	// From and To are the submodule's commits. Each is "" if the path is not a submodule on that side.
	From, To string
}

// Changed lists the paths, relative to the folder, that differ between base and commit. An empty commit means the
// working tree. A rename counts for both of its paths. A submodule is followed by the files that differ in it, if it
// is checked out and has the commits.
func (r *Repo) Changed(ctx context.Context, base, commit string) ([]string, error) {
	base, err := r.resolveCommit(ctx, base)
	if err != nil {
		return nil, err
	}
	if commit != "" {
		commit, err = r.resolveCommit(ctx, commit)
		if err != nil {
			return nil, err
		}
	}
	return r.changedPaths(ctx, base, commit)
}

// changedPaths is Changed for ids that are resolved already.
func (r *Repo) changedPaths(ctx context.Context, base, commit string) ([]string, error) {
	inWorkingTree := commit == ""
	var changes map[string]Change
	var err error
	if inWorkingTree {
		changes, err = r.diffWorkingTree(ctx, base)
	} else {
		changes, err = r.Diff(ctx, base, commit)
	}
	if err != nil {
		return nil, err
	}

	var paths []string
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		paths = append(paths, name)
		if !changes[name].Nested {
			continue
		}
		submodule := r.Nested(name)
		if submodule == nil {
			continue
		}
		inside, err := submodule.changedInSubmodule(ctx, changes[name], inWorkingTree)
		if err != nil {
			return nil, err
		}
		for _, file := range inside {
			paths = append(paths, name+"/"+file)
		}
	}
	return paths, nil
}

// changedInSubmodule lists the paths that differ in r, which is a submodule. It lists none if r lacks a commit.
func (r *Repo) changedInSubmodule(ctx context.Context, change Change, inWorkingTree bool) ([]string, error) {
	from, err := r.commitOrEmptyTree(ctx, change.From)
	if err != nil || from == "" {
		return nil, err
	}
	if inWorkingTree {
		return r.changedPaths(ctx, from, "")
	}
	to, err := r.commitOrEmptyTree(ctx, change.To)
	if err != nil || to == "" {
		return nil, err
	}
	return r.changedPaths(ctx, from, to)
}

// commitOrEmptyTree returns the id to compare for one side of a Change, or "" if the repository lacks the commit.
// The side on which a submodule does not exist has no commit, and gets the empty tree.
func (r *Repo) commitOrEmptyTree(ctx context.Context, commit string) (string, error) {
	if commit == "" {
		return r.EmptyTree(ctx)
	}
	return r.Git().FindCommit(ctx, commit)
}

// EmptyTree returns the id of the tree without files, which depends on the repository's hash.
func (r *Repo) EmptyTree(ctx context.Context) (string, error) {
	return r.Git().Line(ctx, "hash-object", "-t", "tree", "--stdin")
}

// Diff returns the paths that differ between two commits or trees, which are given by their ids. It does not look
// into submodules.
func (r *Repo) Diff(ctx context.Context, from, to string) (map[string]Change, error) {
	return runDiff(ctx, r.Git(), from, to)
}

// diffWorkingTree is like Diff, but compares with the working tree. Untracked files count unless they are ignored.
func (r *Repo) diffWorkingTree(ctx context.Context, base string) (map[string]Change, error) {
	changes, err := r.diffTrackedFiles(ctx, base)
	if err != nil {
		return nil, err
	}
	untracked, err := r.Git().Output(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	if err != nil {
		return nil, err
	}
	for record := range gitcmd.Records(untracked) {
		// Git lists a nested repository with a final slash.
		name, isNested := strings.CutSuffix(record, "/")
		changes[name] = Change{Nested: isNested, From: changes[name].From}
	}
	return changes, nil
}

// diffTrackedFiles gives `git diff` a copy of the index. The command refreshes the index in spite of
// GIT_OPTIONAL_LOCKS, and without that refresh it would list files that were only touched.
func (r *Repo) diffTrackedFiles(ctx context.Context, base string) (map[string]Change, error) {
	original, err := r.gitPath(ctx, "index")
	if err != nil {
		return nil, err
	}
	scratch, err := gitcmd.NewScratch()
	if err != nil {
		return nil, err
	}
	defer scratch.Remove()
	err = copyIndex(original, scratch.Path("index"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, gitcmd.ScratchError(err)
	}

	git := gitcmd.Git{
		Dir:    r.dir,
		Env:    []string{"GIT_INDEX_FILE=" + scratch.Path("index")},
		Config: []string{"diff.autoRefreshIndex=true"},
	}
	return runDiff(ctx, git, base)
}

// copyIndex copies an index with its mtime, by which git knows which entries are too new to trust.
func copyIndex(from, to string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	if err := os.WriteFile(to, data, 0o600); err != nil {
		return err
	}
	return os.Chtimes(to, info.ModTime(), info.ModTime())
}

// runDiff runs `git diff` on two ids, or on one id and the working tree.
func runDiff(ctx context.Context, git gitcmd.Git, ids ...string) (map[string]Change, error) {
	command := []string{
		"diff", "--raw", "-z", "--no-abbrev", "--no-renames", "--no-color", "--relative", "--ignore-submodules=none",
	}
	out, err := git.Output(ctx, slices.Concat(command, ids, []string{"--"})...)
	if err != nil {
		return nil, err
	}

	// Each change is two records: ":fromMode toMode fromID toID status", and the path.
	changes := map[string]Change{}
	records := slices.Collect(gitcmd.Records(out))
	for pair := range slices.Chunk(records, 2) {
		fields := strings.Fields(strings.TrimPrefix(pair[0], ":"))
		var change Change
		if fields[0] == submoduleMode {
			change.Nested = true
			change.From = fields[2]
		}
		if fields[1] == submoduleMode {
			change.Nested = true
			change.To = fields[3]
		}
		changes[pair[1]] = change
	}
	return changes, nil
}
