package gitmirror

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/source/gitcmd"
	"github.com/ingot-ci/ingot/internal/source/gitrepo"
)

// errChangesUnknown means that the changes cannot be listed in full.
var errChangesUnknown = errors.New("the changes are not known")

// Compare lists the paths that differ between base and commit, as gitrepo.Repo.Changed would. The base is an id or
// refs/heads/NAME. With fromMergeBase, the merge base of the two takes the place of base.
//
// Compare also returns the commit that it compared with. That is "" if the changes are not known, and then every
// file must count as changed.
func (m Mirror) Compare(
	ctx context.Context,
	base, commit string,
	fromMergeBase bool,
) (baseCommit string, changed []string, err error) {
	project, err := m.projectClone()
	if err != nil {
		return "", nil, err
	}
	// Unlike a missing base, a missing commit is an error.
	err = project.withRepair(ctx, func() error { return project.ensureCommit(ctx, commit) })
	if err != nil {
		return "", nil, err
	}

	baseCommit, changed, err = m.compare(ctx, project, base, commit, fromMergeBase)
	switch {
	case ctx.Err() != nil:
		return "", nil, context.Cause(ctx)
	case errors.Is(err, errChangesUnknown) || errors.Is(err, ErrGone):
		return "", nil, nil
	case err != nil:
		return "", nil, err
	}
	return baseCommit, changed, nil
}

// compare is like Compare, but fails if the changes are not known.
func (m Mirror) compare(
	ctx context.Context,
	project clone,
	base, commit string,
	fromMergeBase bool,
) (baseCommit string, changed []string, err error) {
	baseCommit, err = project.resolveBase(ctx, base)
	if err != nil {
		return "", nil, err
	}
	if fromMergeBase {
		baseCommit, err = project.mergeBase(ctx, baseCommit, commit)
		if err != nil {
			return "", nil, err
		}
	}
	changed, err = m.changedPaths(ctx, project, gitrepo.Change{From: baseCommit, To: commit}, 0, &treeSize{})
	return baseCommit, changed, err
}

// resolveBase returns the commit of a base, which is an id or the full name of a ref.
func (c clone) resolveBase(ctx context.Context, base string) (string, error) {
	if strings.Trim(base, "0") == "" {
		// A forge gives zeros as the commit that came before a new branch.
		return "", errChangesUnknown
	}
	if gitcmd.IsID(base) {
		return base, nil
	}
	fetched, err := c.lockAndFetchRef(ctx, base, "")
	return fetched.Commit, err
}

func (c clone) mergeBase(ctx context.Context, first, second string) (string, error) {
	var base string
	err := c.withCommits(ctx, first, second, func() (err error) {
		base, err = c.repo().MergeBase(ctx, first, second)
		return err
	})
	if fault.IsMistake(err) {
		return "", errChangesUnknown
	}
	return base, err
}

// withCommits is like withCommit for two commits, of which one may be "".
func (c clone) withCommits(ctx context.Context, first, second string, read func() error) error {
	return c.withCommit(ctx, cmp.Or(first, second), func() error {
		if err := c.ensureCommit(ctx, cmp.Or(second, first)); err != nil {
			return err
		}
		return read()
	})
}

// changedPaths lists the paths that differ between two commits of a repository, which is a submodule if depth is
// above 0. Each submodule is followed by the paths that differ in it.
func (m Mirror) changedPaths(
	ctx context.Context,
	repository clone,
	commits gitrepo.Change,
	depth int,
	total *treeSize,
) ([]string, error) {
	var changes map[string]gitrepo.Change
	err := repository.withCommits(ctx, commits.From, commits.To, func() (err error) {
		changes, err = repository.diff(ctx, commits)
		return err
	})
	total.files += len(changes)
	if fault.IsMistake(err) || total.files > maxFiles {
		return nil, errChangesUnknown
	}
	if err != nil {
		return nil, err
	}

	var paths []string
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		paths = append(paths, name)
		change := changes[name]
		if !change.Nested {
			continue
		}

		// No failure in a submodule is reported here. Export reports any problem with the new commit's submodules, and
		// the base's submodules may no longer exist.
		submodule, err := m.submoduleClone(ctx, repository, commits, name, change)
		if err != nil {
			return nil, errChangesUnknown
		}
		if err := total.addSubmodule(depth + 1); err != nil {
			return nil, errChangesUnknown
		}
		inside, err := m.changedPaths(ctx, submodule, change, depth+1, total)
		if err != nil {
			return nil, errChangesUnknown
		}
		for _, file := range inside {
			paths = append(paths, name+"/"+file)
		}
	}
	return paths, nil
}

// diff compares two commits that the clone has.
func (c clone) diff(ctx context.Context, commits gitrepo.Change) (map[string]gitrepo.Change, error) {
	from, err := c.diffSide(ctx, commits.From)
	if err != nil {
		return nil, err
	}
	to, err := c.diffSide(ctx, commits.To)
	if err != nil {
		return nil, err
	}
	return c.repo().Diff(ctx, from, to)
}

// diffSide returns the commit, after checking that it is small enough to compare. For "" it returns the empty tree.
func (c clone) diffSide(ctx context.Context, commit string) (string, error) {
	if commit == "" {
		return c.repo().EmptyTree(ctx)
	}
	if err := c.checkTreeSize(ctx, commit); err != nil {
		return "", err
	}
	return commit, nil
}

// submoduleClone returns the clone of the changed submodule at path. Its URL comes from the newer of the parent's
// commits, unless that commit has removed the submodule.
func (m Mirror) submoduleClone(
	ctx context.Context,
	parent clone,
	parentCommits gitrepo.Change,
	path string,
	change gitrepo.Change,
) (clone, error) {
	commit := parentCommits.To
	if change.To == "" {
		commit = parentCommits.From
	}
	urls, err := parent.submoduleURLs(ctx, commit)
	if err != nil {
		return clone{}, err
	}
	return m.dependencyClone(parent.remote.location, urls[path])
}
