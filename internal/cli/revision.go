package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/cli/outer"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/source/gitrepo"
	"github.com/ingot-ci/ingot/internal/source/glob"
	"github.com/ingot-ci/ingot/pipeline"
)

func contextFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "commit", Usage: "use the pipeline, lock and files of `REV`, and not the working tree"},
		&cli.StringFlag{
			Name:  "event",
			Value: "local",
			Usage: "act as for the event `NAME`: local, push, tag, pull_request, schedule or manual",
		},
		&cli.StringFlag{Name: "branch", Usage: "make `NAME` the run's branch"},
		&cli.StringFlag{Name: "tag", Usage: "make `NAME` the run's tag"},
		&cli.StringFlag{
			Name:  "base",
			Usage: "have changed() compare with `REV`; for a pull request, with where it forked from it",
		},
		&cli.StringFlag{Name: "schedule", Usage: "make `NAME` the schedule of a scheduled run"},
		&cli.StringFlag{
			Name:    "scope",
			Value:   string(cache.Local),
			Sources: cli.EnvVars("INGOT_SCOPE"),
			Usage:   "use the caches of the scope `NAME`: local, fork, branch or trusted",
		},
		&cli.StringFlag{Name: "fork", Usage: "in the scope fork, share caches among the runs of the fork `NAME`"},
	}
}

// revision is what a run is of. It asks git only when something is read.
type revision struct {
	// repo is nil outside git.
	repo func() *gitrepo.Repo
	// commit is empty for the working tree.
	commit string
	state  func() (gitrepo.State, error)
	scope  cache.Scope
	// pullNumber is that of the pull request that an outer CI system builds, or 0 if none is known.
	pullNumber int
	// build is nil unless an outer CI system says what the run is for.
	build *outer.Build
	note  func(string)
}

func openRevision(ctx context.Context, cmd *cli.Command, root string, note func(string)) (*revision, error) {
	r := &revision{
		repo:  sync.OnceValue(func() *gitrepo.Repo { return gitrepo.Open(ctx, root) }),
		scope: cache.Scope(cmd.String("scope")),
		note:  note,
	}
	found := sync.OnceValues(func() (gitrepo.State, error) {
		if r.repo() == nil {
			return gitrepo.State{}, nil
		}
		return r.repo().State(ctx, cmd.String("commit"))
	})
	r.state = sync.OnceValues(func() (gitrepo.State, error) {
		state, err := found()
		return r.name(cmd, state), err
	})
	// This holds in all of the workspace, and no setting turns it off.
	if build := outer.Find(os.Getenv, root); build != nil {
		if build.Pull != nil {
			r.pullNumber = build.Pull.Number
		}
		asked := r.scope
		r.scope = confine(asked, cmd.IsSet("scope"), build.Pull)
		if r.scope != asked && cmd.IsSet("scope") {
			note(fmt.Sprintf("%s builds a pull request, so the scope is %s and not %s", build.System, r.scope, asked))
		}
	}
	if build, _ := buildOf(ctx, root); build != nil {
		state, err := found()
		if err != nil {
			return nil, err
		}
		r.adopt(ctx, build, state.Commit)
	}
	for _, flag := range []string{"commit", "base"} {
		if cmd.String(flag) != "" && r.repo() == nil {
			return nil, fault.Mistake(fmt.Errorf("--%s needs a project in git", flag), "")
		}
	}
	if cmd.String("commit") == "" {
		return r, nil
	}
	state, err := r.state()
	r.commit = state.Commit
	return r, err
}

// event returns the name of the run's event.
func (r *revision) event(cmd *cli.Command) string {
	if r.build != nil && !cmd.IsSet("event") {
		return string(r.build.Event)
	}
	return cmp.Or(cmd.String("event"), "local")
}

// name gives a commit the branch and the tag of the flags, or else of the outer system, or else of git.
func (r *revision) name(cmd *cli.Command, state gitrepo.State) gitrepo.State {
	if b := r.build; b != nil && b.Branch+b.Tag != "" {
		state.Branch = b.Branch
		state.Tag = b.Tag
	}
	flagged := func() {
		state.Branch, state.Tag = cmp.Or(cmd.String("branch"), state.Branch), cmp.Or(cmd.String("tag"), state.Tag)
	}
	// A server knows a run as a branch's or a tag's, and never as both.
	flagged()
	switch r.event(cmd) {
	case "tag":
		state.Branch = ""
	case "pull_request":
		state.Branch = ""
		state.Tag = ""
	case "push", "schedule":
		state.Tag = ""
	}
	if !cmd.IsSet("event") {
		flagged()
	}
	return state
}

// localHistory is the history of a checkout on this machine.
type localHistory struct {
	*gitrepo.History
	uncommitted []string
	inSubfolder bool
}

func (h *localHistory) Uncommitted() []string { return h.uncommitted }

func (h *localHistory) InSubfolder() bool { return h.inSubfolder }

func (r *revision) history(ctx context.Context) (*localHistory, error) {
	state, err := r.state()
	if err == nil && state.Commit == "" {
		err = fault.Mistake(errors.New("the project is not in git, or has no commit yet"), "")
	}
	if err != nil {
		return nil, err
	}
	_, folder := r.repo().Top()
	history := &localHistory{inSubfolder: folder != ""}
	history.History, err = r.repo().History(ctx, state.Commit, state.Branch)
	if err == nil && state.Tag != "" {
		err = r.repo().WithTag(ctx, history.History, state.Tag)
	}
	if err == nil && r.commit == "" {
		history.uncommitted, err = r.repo().Uncommitted(ctx)
	}
	return history, err
}

// describeRun returns what the pipeline's expressions read. The paths in omit do not make a tree dirty.
func (r *revision) describeRun(ctx context.Context, cmd *cli.Command, omit []string) (*pipeline.Run, error) {
	run := &pipeline.Run{
		Trusted: r.scope == cache.Trusted,
		Event:   pipeline.Event{Name: r.event(cmd), Schedule: cmd.String("schedule"), Base: cmd.String("base")},
		Git: func() (pipeline.Git, error) {
			state, err := r.state()
			return pipeline.Git{SHA: state.Commit, Branch: state.Branch, Tag: state.Tag}, err
		},
		Dirty: sync.OnceValues(func() (bool, error) {
			if r.commit != "" || r.repo() == nil {
				return false, nil
			}
			return r.repo().Dirty(ctx, omit)
		}),
	}
	changes := sync.OnceValues(func() ([]string, error) { return r.repo().Changed(ctx, run.Event.BaseSHA, r.commit) })
	// Only a pipeline that asks for changes is told why there is no base.
	explain := func() {}
	run.Changed = func(globs []string) (bool, error) {
		if run.Event.BaseSHA == "" {
			explain()
			return true, nil
		}
		paths, err := changes()
		return slices.ContainsFunc(paths, glob.Compile(globs).Match), err
	}

	err := cmp.Or(
		checkChoice(cmd, "event", "local", "push", "tag", "pull_request", "schedule", "manual"),
		checkChoice(cmd, "scope", string(cache.Local), string(cache.Fork), string(cache.Branch), string(cache.Trusted)),
		r.checkEvent(cmd, run))
	if err == nil {
		run.Event.BaseSHA, err = r.base(ctx, run.Event)
	}
	if b := r.build; err == nil && b != nil && run.Event.Name == string(b.Event) {
		var lack string
		lack, err = r.completeEvent(ctx, &run.Event)
		if lack != "" {
			explain = sync.OnceFunc(func() { r.note("every file counts as changed, as " + lack) })
		}
	}
	if err == nil {
		run.Vars, err = assignments(cmd, "var")
	}
	return run, err
}

func (r *revision) checkEvent(cmd *cli.Command, run *pipeline.Run) error {
	switch name := run.Event.Name; {
	case name == "pull_request" && run.Trusted:
		return usageError(cmd, errors.New("a pull request is never trusted"))
	case name != "schedule" && run.Event.Schedule != "":
		return usageError(cmd, errors.New("--schedule goes with --event schedule"))
	case name == "tag":
		state, err := r.state()
		if err == nil && state.Tag == "" {
			err = fault.Mistake(errors.New("the event is a tag, but no tag points at this commit"),
				"name one with --tag")
		}
		return err
	}
	return nil
}

func (r *revision) base(ctx context.Context, event pipeline.Event) (string, error) {
	if event.Base == "" {
		return "", nil
	}
	base, err := r.repo().State(ctx, event.Base)
	if err != nil || event.Name != "pull_request" {
		return base.Commit, err
	}
	head, err := r.state()
	if err != nil {
		return "", err
	}
	return r.repo().MergeBase(ctx, base.Commit, head.Commit)
}
