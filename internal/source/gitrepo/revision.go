package gitrepo

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/source/gitcmd"
)

// State is a commit and its names. All fields are empty in a repository without commits, and Branch is empty when
// HEAD is detached.
type State struct {
	Commit, Branch, Tag string
}

// State describes a revision, or HEAD if the revision is "".
//
// A branch that is asked for by name has no Tag. For HEAD or a bare commit, Tag is the last by name of the annotated
// tags that point at the commit, or else of the lightweight tags.
func (r *Repo) State(ctx context.Context, revision string) (State, error) {
	commit, err := r.resolveCommit(ctx, cmp.Or(revision, "HEAD"))
	if revision == "" && fault.IsMistake(err) {
		// The repository has no commit yet.
		return State{}, nil
	}
	if err != nil {
		return State{}, err
	}

	ref := ""
	if revision != commit {
		ref, err = r.fullRefName(ctx, cmp.Or(revision, "HEAD"))
		if err != nil {
			return State{}, err
		}
	}

	state := State{Commit: commit}
	if tag, ok := strings.CutPrefix(ref, "refs/tags/"); ok {
		state.Tag = tag
		return state, nil
	}
	if branch, ok := strings.CutPrefix(ref, "refs/heads/"); ok {
		state.Branch = branch
	}
	isHead := revision == "" || revision == "HEAD" || revision == "@"
	if isHead || state.Branch == "" {
		state.Tag, err = r.tagAt(ctx, commit)
	}
	return state, err
}

// fullRefName returns the ref that a revision names, such as refs/heads/main, or "" if the revision is not a ref.
func (r *Repo) fullRefName(ctx context.Context, revision string) (string, error) {
	// Without this setting, git prints nothing for a name that is both a tag and a branch.
	git := gitcmd.Git{Dir: r.dir, Config: []string{"core.warnAmbiguousRefs=false"}}
	return git.Line(ctx, "rev-parse", "--verify", "--quiet", "--symbolic-full-name", revision)
}

// tagAt picks one of the tags that point at a commit, as State describes.
func (r *Repo) tagAt(ctx context.Context, commit string) (string, error) {
	// Unlike `tag --points-at`, show-ref sees through a tag of a tag. It exits with 1 if there are no tags.
	out, err := r.Git().Output(ctx, "show-ref", "--tags", "--dereference")
	if err != nil && gitcmd.ExitCode(err) != 1 {
		return "", err
	}

	var annotated, lightweight string
	for line := range strings.SplitSeq(out, "\n") {
		name, pointsAtCommit := strings.CutPrefix(line, commit+" refs/tags/")
		if !pointsAtCommit {
			continue
		}
		name, isAnnotated := strings.CutSuffix(name, "^{}")
		if isAnnotated {
			annotated = max(annotated, name)
		} else {
			lightweight = max(lightweight, name)
		}
	}
	return cmp.Or(annotated, lightweight), nil
}

// Head returns the commit that is checked out.
func (r *Repo) Head(ctx context.Context) (string, error) {
	return r.Git().Line(ctx, "rev-parse", "--verify", "HEAD")
}

// resolveCommit turns a revision that the user has typed into a commit's id, which is safe to hand to git.
func (r *Repo) resolveCommit(ctx context.Context, revision string) (string, error) {
	id, err := r.Git().FindCommit(ctx, revision)
	if err != nil {
		return "", err
	}
	if id == "" {
		err := fmt.Errorf("the repository has no commit %q", revision)
		return "", r.missingHistory(ctx, err, "check the spelling, or run `git fetch`")
	}
	return id, nil
}

// missingHistory marks err as the mistake of asking for history that the clone lacks. In a shallow clone, the advice
// to deepen it replaces the given fix.
func (r *Repo) missingHistory(ctx context.Context, err error, fix string) error {
	shallow, _ := r.Git().Line(ctx, "rev-parse", "--is-shallow-repository")
	if shallow == "true" {
		fix = "this clone is shallow: run `git fetch --unshallow`, or clone with the full history"
	}
	return fault.Mistake(err, fix)
}

// MergeBase returns the latest common ancestor of a revision and a commit. An empty commit means HEAD.
func (r *Repo) MergeBase(ctx context.Context, revision, commit string) (string, error) {
	first, err := r.resolveCommit(ctx, revision)
	if err != nil {
		return "", err
	}
	second, err := r.resolveCommit(ctx, cmp.Or(commit, "HEAD"))
	if err != nil {
		return "", err
	}

	base, err := r.Git().Line(ctx, "merge-base", first, second)
	if gitcmd.ExitCode(err) == 1 {
		err := fmt.Errorf("%q and %s have no common ancestor", revision, second)
		return "", r.missingHistory(ctx, err, "name the branch that this one started from")
	}
	if err != nil {
		return "", err
	}
	if base == first || base == second {
		return base, nil
	}

	// Behind the boundary of a shallow clone there may be a later common ancestor. A comparison with the earlier one
	// could then miss changes.
	boundary, err := r.shallowBoundary(ctx, first, second, "^"+base)
	if err != nil {
		return "", err
	}
	if len(boundary) > 0 {
		return "", r.missingHistory(ctx, fmt.Errorf("the history of %q and %s is cut off", revision, second), "")
	}
	return base, nil
}

// Parents returns a commit's parents. It returns none if a shallow clone lacks them.
func (r *Repo) Parents(ctx context.Context, commit string) ([]string, error) {
	commit, err := r.resolveCommit(ctx, commit)
	if err != nil {
		return nil, err
	}
	out, err := r.Git().Output(ctx, "rev-parse", commit+"^@")
	if err != nil {
		return nil, err
	}
	return strings.Fields(out), nil
}
