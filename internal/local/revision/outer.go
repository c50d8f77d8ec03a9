package revision

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ingot-ci/ingot/internal/cli/outer"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/source/gitrepo"
	"github.com/ingot-ci/ingot/pipeline"
)

// OuterSwitch is the variable that, set to "off", makes Ingot ignore what an outer CI system says of its build.
const OuterSwitch = "INGOT_OUTER_CI"

// OuterBuild returns the build of an outer CI system that has checked out the project at root, or nil.
// path leads from the top of that checkout to root.
func OuterBuild(ctx context.Context, root string) (build *outer.Build, path string) {
	build = outer.Find(os.Getenv, root)
	if build == nil || os.Getenv(OuterSwitch) == "off" {
		return nil, ""
	}

	repo := gitrepo.Open(ctx, root)
	if repo == nil {
		// If the workspace is in git and root is not, root is a folder that git ignores.
		if _, err := os.Lstat(filepath.Join(build.Workspace, ".git")); err == nil {
			return nil, ""
		}
		// Some systems check out only the files.
		path, _ = filepath.Rel(build.Workspace, root)
		return build, filepath.ToSlash(path)
	}

	top, path := repo.Top()
	if top == build.Workspace {
		return build, path
	}
	// A workspace may hold several repositories. The repository that is being built is the one with the build's commit.
	head, err := repo.Head(ctx)
	if err == nil && (head == build.Commit || (build.Pull != nil && head == build.Pull.Head)) {
		return build, path
	}
	return nil, ""
}

// adopt takes the run's revision from the outer build. It does nothing if the run builds a different commit, since the
// build's branch or tag does not apply to that commit.
func (r *Revision) adopt(ctx context.Context, build *outer.Build, commit string) {
	if build.Pull == nil && build.Commit != "" && commit != "" && commit != build.Commit {
		// The build may name an annotated tag in place of its commit.
		named, err := r.repo().State(ctx, build.Commit)
		if err != nil || named.Commit != commit {
			r.notice(fmt.Sprintf("%s builds commit %.12s and this run is of %.12s, so only flags give it an event",
				build.System, build.Commit, commit))
			return
		}
	}
	r.build = build
}

// completeEvent takes from the outer build what the options leave open. If the event then has no base, whyNoBase
// may give the reason.
func (r *Revision) completeEvent(ctx context.Context, event *pipeline.Event) (whyNoBase string, err error) {
	event.Schedule = cmp.Or(event.Schedule, r.build.Schedule)
	if event.Base == "" {
		event.BaseSHA, whyNoBase, err = r.outerBase(ctx)
		if err != nil {
			return "", err
		}
	}
	if pull := r.build.Pull; pull != nil {
		event.Number = pull.Number
		event.Fork = pull.Fork
		event.Base = cmp.Or(event.Base, pull.Target)
	}
	return whyNoBase, nil
}

// outerBase returns the commit that changed() compares with in the outer build.
func (r *Revision) outerBase(ctx context.Context) (base, whyNone string, err error) {
	state, err := r.state()
	if err != nil {
		return "", "", err
	}

	switch {
	case r.build.Event != outer.Push && r.build.Pull == nil:
		return "", "", nil
	case state.Commit == "":
		return "", "the checkout has no history; install git on the runner", nil
	case r.build.Pull != nil:
		base, whyNone, err = r.pullBase(ctx, state.Commit)
	default:
		base, whyNone, err = r.pushBase(ctx)
	}

	// The base is the commit itself if a build is repeated, or if its pull request has been merged since.
	if base == state.Commit {
		return "", "the base is this same commit; pass --base REV to compare with another", nil
	}
	return base, whyNone, err
}

// pushBase returns the commit that the branch held before the push.
func (r *Revision) pushBase(ctx context.Context) (base, whyNone string, err error) {
	build := r.build
	if build.Before == "" {
		const format = "%s names no commit from before this push; pass --base REV to compare with one"
		return "", fmt.Sprintf(format, build.System), nil
	}

	before, err := r.repo().State(ctx, build.Before)
	if fault.IsMistake(err) {
		const format = "the checkout lacks %.12s, the commit before this push; unless the push was forced, %s"
		return "", fmt.Sprintf(format, build.Before, build.System.FetchFix()), nil
	}
	return before.Commit, "", err
}

// pullBase returns the commit that the pull request is compared with. commit is the one that is checked out.
func (r *Revision) pullBase(ctx context.Context, commit string) (base, whyNone string, err error) {
	build := r.build
	pull := build.Pull
	parents, err := r.repo().Parents(ctx, commit)
	if err != nil {
		return "", "", err
	}
	// The system may have merged the pull request into its target, which can be newer than the base that it names.
	if len(parents) == 2 && parents[1] == pull.Head {
		return parents[0], "", nil
	}
	isBuilt := build.Commit == "" || build.Commit == commit
	if commit != pull.Head && (pull.Indirect || !isBuilt) {
		return "", "this commit is not known to be the pull request's; check out its head, or pass --base REV", nil
	}

	// Where origin is a fork, Jenkins calls the target's repository upstream.
	candidates := []string{"refs/remotes/upstream/" + pull.Target, "refs/remotes/origin/" + pull.Target}
	if pull.Base != "" {
		candidates = []string{pull.Base}
	}
	for _, candidate := range candidates {
		base, err = r.repo().MergeBase(ctx, candidate, commit)
		if !fault.IsMistake(err) {
			return base, "", err
		}
	}
	return "", "the checkout lacks the commit that the pull request started from; " + build.System.FetchFix(), nil
}
