// Package revision determines what a run on this machine builds: its commit, branch, tag, event and scope. It takes
// each from the user's options, or else from the CI system that Ingot runs inside, or else from git.
package revision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/cli/outer"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/source/gitrepo"
)

// Options holds the user's choice of revision. The zero value describes a run of the working tree.
type Options struct {
	// Commit names the commit whose files are used in place of the working tree's.
	Commit string
	// Event, Branch and Tag overrule an outer CI system and git. Without an outer system, the event is "local".
	Event, Branch, Tag string
	// Base names the commit that changed() compares with.
	Base string
	// Schedule names the schedule of a scheduled run.
	Schedule string
	Scope    cache.Scope
	// ScopeGiven is false if Scope is only the default.
	ScopeGiven bool
}

// Revision is the commit, branch, tag, event and scope of a run. It asks git only when something is read, as many runs
// need no answer.
type Revision struct {
	// Commit is empty for the working tree.
	Commit string
	// Scope is the scope of the options, lowered to what a pull request may have.
	Scope cache.Scope
	// PullNumber is the number of the pull request that an outer CI system builds, or 0 if none is known.
	PullNumber int

	options Options
	// repo and state compute their answers once.
	repo  func() *gitrepo.Repo
	state func() (gitrepo.State, error)
	// build is nil unless the run takes its revision from an outer CI system.
	build  *outer.Build
	notice func(string)
}

// Open returns the revision of the project at root. notice gets the messages for the user.
func Open(ctx context.Context, root string, options Options, notice func(string)) (*Revision, error) {
	r := &Revision{
		Scope:   options.Scope,
		options: options,
		repo:    sync.OnceValue(func() *gitrepo.Repo { return gitrepo.Open(ctx, root) }),
		notice:  notice,
	}
	gitState := sync.OnceValues(func() (gitrepo.State, error) {
		if r.repo() == nil {
			return gitrepo.State{}, nil
		}
		return r.repo().State(ctx, options.Commit)
	})
	r.state = sync.OnceValues(func() (gitrepo.State, error) {
		state, err := gitState()
		return r.withNames(state), err
	})

	// A pull request limits the scope in all of the outer system's workspace, and no setting turns the limit off.
	if build := outer.Find(os.Getenv, root); build != nil {
		r.limitScope(build)
	}
	if build, _ := OuterBuild(ctx, root); build != nil {
		state, err := gitState()
		if err != nil {
			return nil, err
		}
		r.adopt(ctx, build, state.Commit)
	}

	if options.Commit != "" && r.repo() == nil {
		return nil, fault.Mistake(errors.New("--commit needs a project in git"), "")
	}
	if options.Base != "" && r.repo() == nil {
		return nil, fault.Mistake(errors.New("--base needs a project in git"), "")
	}
	if options.Commit != "" {
		state, err := r.state()
		if err != nil {
			return nil, err
		}
		r.Commit = state.Commit
	}
	return r, nil
}

// Recorded returns the revision that the evidence of an earlier run names. repo has its commit.
func Recorded(repo *gitrepo.Repo, source evidence.Source) *Revision {
	state := gitrepo.State{Commit: source.Commit, Branch: source.Branch, Tag: source.Tag}
	return &Revision{
		Commit: source.Commit,
		repo:   func() *gitrepo.Repo { return repo },
		state:  func() (gitrepo.State, error) { return state, nil },
	}
}

// Repo returns the project's repository, or nil outside git.
func (r *Revision) Repo() *gitrepo.Repo { return r.repo() }

// State returns the run's commit, branch and tag. For the working tree, the commit is HEAD.
func (r *Revision) State() (gitrepo.State, error) { return r.state() }

// Source describes the revision for evidence and for a server. It calls isDirty only if there is a commit.
func (r *Revision) Source(ctx context.Context, isDirty func() (bool, error)) (evidence.Source, error) {
	repo := r.repo()
	// The origin is looked up concurrently with the other git queries.
	origin := make(chan string, 1)
	go func() {
		defer close(origin)
		if repo != nil {
			origin <- repo.Origin(ctx)
		}
	}()

	state, err := r.state()
	if err != nil {
		return evidence.Source{}, err
	}
	source := evidence.Source{Commit: state.Commit, Branch: state.Branch, Tag: state.Tag}
	if state.Commit != "" {
		_, source.Path = repo.Top()
		source.Dirty, err = isDirty()
		if err != nil {
			return evidence.Source{}, err
		}
	}
	source.Repository = <-origin
	return source, nil
}

// eventName returns the name of the run's event.
func (r *Revision) eventName() string {
	if r.options.Event == "" && r.build != nil {
		return string(r.build.Event)
	}
	return cmp.Or(r.options.Event, "local")
}

// withNames gives a commit the branch and the tag of the options, or else of the outer system, or else of git.
func (r *Revision) withNames(state gitrepo.State) gitrepo.State {
	if r.build != nil && (r.build.Branch != "" || r.build.Tag != "") {
		state.Branch = r.build.Branch
		state.Tag = r.build.Tag
	}
	state = r.withGivenNames(state)

	// On a server, a run has a branch or a tag, and never both.
	switch r.eventName() {
	case "tag":
		state.Branch = ""
	case "pull_request":
		state.Branch = ""
		state.Tag = ""
	case "push", "schedule":
		state.Tag = ""
	}

	// Unless the user has chosen the event, keep the branch and the tag that the user has given.
	if r.options.Event == "" {
		state = r.withGivenNames(state)
	}
	return state
}

func (r *Revision) withGivenNames(state gitrepo.State) gitrepo.State {
	state.Branch = cmp.Or(r.options.Branch, state.Branch)
	state.Tag = cmp.Or(r.options.Tag, state.Tag)
	return state
}

// limitScope lowers the scope if the outer system builds a pull request.
func (r *Revision) limitScope(build *outer.Build) {
	if build.Pull == nil {
		return
	}
	r.PullNumber = build.Pull.Number
	r.Scope = pullScope(r.options, build.Pull)
	if r.options.ScopeGiven && r.Scope != r.options.Scope {
		r.notice(fmt.Sprintf("%s builds a pull request, so the scope is %s and not %s",
			build.System, r.Scope, r.options.Scope))
	}
}

// pullScope returns the scope that a pull request may have. It is local only if the user has asked for that scope,
// because this machine's runs of other branches read the local caches.
func pullScope(options Options, pull *outer.Pull) cache.Scope {
	switch {
	case pull.Fork:
		return cache.Fork
	case options.Scope == cache.Trusted || !options.ScopeGiven:
		return cache.Branch
	}
	return options.Scope
}
