package gitrepo

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/ingot-ci/ingot/internal/fault"
)

const (
	sha1Length   = 40
	sha256Length = 64
)

func isID(text string) bool {
	return (len(text) == sha1Length || len(text) == sha256Length) && strings.Trim(text, "0123456789abcdef") == ""
}

// State is a commit and its names. All are empty in a repository without
// commits, and Branch is empty when HEAD is detached.
type State struct {
	Commit, Branch, Tag string
}

// State describes HEAD if rev is "", else that revision. A branch that is asked
// for by name has no Tag. For HEAD or a bare commit, Tag is the last by name of
// the annotated tags that point at it, or else of the lightweight ones.
func (r *Repo) State(ctx context.Context, rev string) (State, error) {
	isHead := rev == "" || rev == "HEAD" || rev == "@"
	commit, err := r.commit(ctx, cmp.Or(rev, "HEAD"))
	if rev == "" && fault.IsMistake(err) {
		return State{}, nil
	} else if err != nil {
		return State{}, err
	}
	state := State{Commit: commit}
	ref := ""
	if rev != commit {
		// Without this, git names neither of a tag and a branch that share a name.
		g := git{dir: r.dir, config: []string{"core.warnAmbiguousRefs=false"}}
		ref, err = g.line(ctx, "rev-parse", "--verify", "--quiet", "--symbolic-full-name", cmp.Or(rev, "HEAD"))
		if err != nil {
			return State{}, err
		}
	}
	if tag, ok := strings.CutPrefix(ref, "refs/tags/"); ok {
		state.Tag = tag
		return state, nil
	}
	if branch, ok := strings.CutPrefix(ref, "refs/heads/"); ok {
		state.Branch = branch
	}
	if isHead || state.Branch == "" {
		state.Tag, err = r.tagAt(ctx, commit)
	}
	return state, err
}

func (r *Repo) tagAt(ctx context.Context, commit string) (string, error) {
	// Unlike --points-at, this sees through a tag of a tag.
	out, err := r.git().output(ctx, "show-ref", "--tags", "--dereference")
	if err != nil && exitCode(err) != 1 {
		return "", err
	}
	var annotated, lightweight string
	for line := range strings.SplitSeq(out, "\n") {
		name, ok := strings.CutPrefix(line, commit+" refs/tags/")
		if name, peeled := strings.CutSuffix(name, "^{}"); ok && peeled {
			annotated = max(annotated, name)
		} else if ok {
			lightweight = max(lightweight, name)
		}
	}
	return cmp.Or(annotated, lightweight), nil
}

// findCommit returns the id of the commit that rev names, or "" if none is here.
func (g git) findCommit(ctx context.Context, rev string) (string, error) {
	if rev == "" || rev[0] == '-' || strings.ContainsRune(rev, 0) {
		return "", nil
	}
	// Two steps, because ":/text" would take the suffix for more of its text.
	var err error
	if !isID(rev) {
		rev, err = g.line(ctx, "rev-parse", "--verify", "--quiet", rev)
	}
	if isID(rev) {
		rev, err = g.line(ctx, "rev-parse", "--verify", "--quiet", rev+"^{commit}")
	}
	switch code := exitCode(err); {
	case err == nil && isID(rev):
		return rev, nil
	case code == 1:
		return "", nil
	case code > 1:
		// Git dies in the same way over "@{99}" and over a broken repository.
		_, err = g.output(ctx, "rev-parse", "--git-dir")
	}
	return "", err
}

// commit turns the user's text into an id, which is safe to hand to git.
func (r *Repo) commit(ctx context.Context, rev string) (string, error) {
	id, err := r.git().findCommit(ctx, rev)
	if id != "" || err != nil {
		return id, err
	}
	return "", r.lacking(ctx, fmt.Errorf("the repository has no commit %q", rev),
		"check the spelling, or run `git fetch`")
}

// lacking is the mistake of asking for history that is not here.
func (r *Repo) lacking(ctx context.Context, err error, fix string) error {
	if shallow, _ := r.git().line(ctx, "rev-parse", "--is-shallow-repository"); shallow == "true" {
		fix = "this clone is shallow: run `git fetch --unshallow`, or clone with the full history"
	}
	return fault.Mistake(err, fix)
}

// MergeBase returns the common ancestor of a revision and a commit.
func (r *Repo) MergeBase(ctx context.Context, rev, commit string) (string, error) {
	first, err := r.commit(ctx, rev)
	if err != nil {
		return "", err
	}
	second, err := r.commit(ctx, cmp.Or(commit, "HEAD"))
	if err != nil {
		return "", err
	}
	base, err := r.git().line(ctx, "merge-base", first, second)
	if exitCode(err) == 1 {
		return "", r.lacking(ctx, fmt.Errorf("%q and %s have no common ancestor", rev, second),
			"name the branch that this one started from")
	}
	if err != nil || base == first || base == second {
		return base, err
	}
	// Behind the cut of a shallow clone there may be a later ancestor, and changes since that would go unseen.
	if cut, err := r.shallowBoundary(ctx, first, second, "^"+base); err != nil {
		return "", err
	} else if len(cut) > 0 {
		return "", r.lacking(ctx, fmt.Errorf("the history of %q and %s is cut off", rev, second), "")
	}
	return base, nil
}

// Parents returns a commit's parents, or none where a shallow clone lacks them.
func (r *Repo) Parents(ctx context.Context, commit string) ([]string, error) {
	commit, err := r.commit(ctx, commit)
	if err != nil {
		return nil, err
	}
	out, err := r.git().output(ctx, "rev-parse", commit+"^@")
	return strings.Fields(out), err
}
