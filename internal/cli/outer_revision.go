package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/cli/outer"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/pipeline"
)

// This file takes from an outer CI system what flags otherwise say of a run.

// confine lowers a scope to what a pull request may have. Unless one was asked for, that is not
// local, which the same machine's runs of other branches would read.
func confine(scope cache.Scope, asked bool, pull *outer.Pull) cache.Scope {
	switch {
	case pull == nil:
		return scope
	case pull.Fork:
		return cache.Fork
	case scope == cache.Trusted || !asked:
		return cache.Branch
	}
	return scope
}

// adopt takes a build's word for the run, unless that is of another commit, to which its branch or tag does not lead.
func (r *revision) adopt(ctx context.Context, build *outer.Build, commit string) {
	if build.Pull == nil && build.Commit != "" && commit != "" && commit != build.Commit {
		// It may name an annotated tag.
		if named, err := r.repo().State(ctx, build.Commit); err != nil || named.Commit != commit {
			r.note(fmt.Sprintf("%s builds commit %.12s and this run is of %.12s, so only flags give it an event",
				build.System, build.Commit, commit))
			return
		}
	}
	r.build = build
}

// completeEvent adds what the flags leave open. If that leaves no base, lack may say why.
func (r *revision) completeEvent(ctx context.Context, event *pipeline.Event) (lack string, err error) {
	event.Schedule = cmp.Or(event.Schedule, r.build.Schedule)
	if event.Base == "" {
		event.BaseSHA, lack, err = r.outerBase(ctx)
	}
	if pull := r.build.Pull; pull != nil {
		event.Number, event.Fork, event.Base = pull.Number, pull.Fork, cmp.Or(event.Base, pull.Target)
	}
	return lack, err
}

// outerBase returns the commit that changed() compares with.
func (r *revision) outerBase(ctx context.Context) (base, lack string, err error) {
	b := r.build
	state, err := r.state()
	switch {
	case err != nil || b.Event != outer.Push && b.Pull == nil:
		return "", "", err
	case state.Commit == "":
		return "", "the checkout has no history; install git on the runner", nil
	case b.Pull != nil:
		base, lack, err = r.pullBase(ctx, state.Commit)
	case b.Before == "":
		return "", fmt.Sprintf("%s names no commit from before this push; pass --base REV to compare with one",
			b.System), nil
	default:
		before, missing := r.repo().State(ctx, b.Before)
		base = before.Commit
		err = missing
		if fault.IsMistake(missing) {
			return "", fmt.Sprintf("the checkout lacks %.12s, the commit before this push; unless the push was forced, %s", b.Before, b.System.FetchFix()), nil
		}
	}
	// A build is repeated, or its pull request has been merged since.
	if base == state.Commit {
		return "", "the base is this same commit; pass --base REV to compare with another", nil
	}
	return base, lack, err
}

func (r *revision) pullBase(ctx context.Context, commit string) (base, lack string, err error) {
	b := r.build
	pull := r.build.Pull
	parents, err := r.repo().Parents(ctx, commit)
	isMerge := len(parents) == 2 && parents[1] == pull.Head
	switch {
	case err != nil:
		return "", "", err
	case isMerge:
		// The system has merged it into the target, which may be newer than the base that it names.
		return parents[0], "", nil
	case commit != pull.Head && (pull.Indirect || cmp.Or(b.Commit, commit) != commit):
		return "", "this commit is not known to be the pull request's; check out its head, or pass --base REV", nil
	}
	// Where origin is a fork, Jenkins calls the target's repository upstream.
	candidates := []string{"refs/remotes/upstream/" + pull.Target, "refs/remotes/origin/" + pull.Target}
	if pull.Base != "" {
		candidates = []string{pull.Base}
	}
	for _, rev := range candidates {
		base, err = r.repo().MergeBase(ctx, rev, commit)
		if !fault.IsMistake(err) {
			return base, "", err
		}
	}
	return "", "the checkout lacks the commit that the pull request started from; " + b.System.FetchFix(), nil
}
