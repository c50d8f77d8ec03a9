package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/forge"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
	"github.com/ingot-ci/ingot/internal/project"
	"github.com/ingot-ci/ingot/internal/source/glob"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

const branchRefs, tagRefs = "refs/heads/", "refs/tags/"

// launch makes a run of a commit, from the pipeline in that commit.
type launch struct {
	*Server
	*connection
	cause     record.Cause
	nonce, by string
	// manual is nil unless someone has asked for the run, and so hears of its mistakes directly.
	manual *api.StartRequest
	// lastTry makes a run that is lost of a commit whose files cannot be had.
	lastTry bool
	// isFatal makes a run that is lost without a look at the commit's files, as reading them kills the server.
	isFatal bool
	// noCache makes a run that reuses no result and no step, and cold one that also starts with empty cache mounts.
	noCache, cold bool
	// origin is the run whose turn it has in concurrency groups, if not its own.
	origin string

	record.PlannedRun
	// isTip is true if the ref still points at the commit, and isDefault for the default branch, unless the run is manual.
	isTip, isDefault bool
}

// start returns no run for a cause that asks for none. After an error, it may be called again.
func (l *launch) start(ctx context.Context) (accepted api.Accepted, err error) {
	accepted.Run, err = l.db.Runs().ByNonce(ctx, l.Project, l.nonce)
	if !errors.Is(err, database.ErrNotFound) {
		return accepted, err
	} else if l.cause.Gone {
		return accepted, l.db.Write(ctx, func(tx database.Tx) error {
			return supersede(ctx, tx, l.Project, l.cause.Ref, "", "its branch or pull request is gone")
		})
	}
	if err := l.space.require(); err != nil {
		return accepted, err
	}
	found, err := l.fetch(ctx)
	// A forge that will not say whether this ref is protected must not hold up all others.
	if !found || err != nil && !errors.Is(err, forge.ErrRefused) {
		return accepted, err
	}
	problems := pipeline.Problems(nil)
	wanted := l.Run.Event != ""
	if err == nil {
		problems, wanted, err = l.read(ctx)
	}
	isMistake := fault.IsMistake(err)
	switch {
	case isOutOfSpace(err):
		return accepted, err
	case l.manual != nil && (err != nil || problems.Errors() > 0):
		return api.Accepted{Problems: convert.Each(errorsOf(problems), convert.ToAPIProblem)}, outward(err)
	case ctx.Err() != nil || err != nil && !isMistake && !l.lastTry:
		return accepted, cmp.Or(ctx.Err(), err)
	case !wanted:
		return accepted, nil
	case err != nil || problems.Errors() > 0:
		l.fail(problems, err)
	}
	if l.Run.Held {
		if err := l.expireHolds(ctx, l.Run.Started); err != nil {
			return accepted, err
		}
	}
	return l.accept(ctx, l.by, "start run", l.PlannedRun, func(tx database.Tx) error {
		if !l.isTip || l.Plan.Series == "" {
			return nil
		}
		return supersede(ctx, tx, l.Project, l.Plan.Series, l.Run.ID, "run "+l.Run.ID+" has superseded it")
	})
}

// fail makes the run one that has ended before it began.
func (l *launch) fail(problems pipeline.Problems, err error) {
	run := &l.Run
	l.Plan.JobNames = nil
	l.Plan.Graph = nil
	run.Status = job.Failed
	run.Finished = run.Started
	run.Held = false
	run.Problems = errorsOf(problems)
	run.Mistake = true
	if err == nil {
		run.Error = fmt.Sprintf("%s: %s", run.Problems[0].Position, run.Problems[0].Message)
		run.Fix = run.Problems[0].Fix
	} else if run.Error, run.Fix = err.Error(), fault.Fix(err); !fault.IsMistake(err) {
		run.Status = job.Lost
		run.Mistake = false
	}
}

// supersede cancels the runs of a series, but for one.
func supersede(ctx context.Context, tx database.Tx, project, series, except, why string) error {
	runs, err := tx.Runs().InSeries(ctx, project, series)
	for _, id := range runs {
		if id == except || err != nil {
			continue
		} else if err = tx.Events().Append(ctx, record.RunLease{Run: id}, record.Event{Kind: record.RunNotice, Text: "the run is cancelled, as " + why}); errors.Is(err, database.ErrFenced) {
			err = nil
		}
		err = cmp.Or(err, tx.Runs().Cancel(ctx, id))
	}
	return err
}

// event is empty where only the schedules are to be read.
func (l *launch) event() string {
	switch cause := l.cause; {
	case l.manual != nil:
		return "manual"
	case cause.Schedule != "":
		return "schedule"
	case cause.Pull != nil:
		return "pull_request"
	case strings.HasPrefix(cause.Ref, tagRefs):
		return "tag"
	case cause.Ref != "":
		return "push"
	}
	return ""
}

// fetch brings the commit, and describes the run. It is false for a repository that is empty.
func (l *launch) fetch(ctx context.Context) (bool, error) {
	ref := l.cause.Ref
	pull := l.cause.Pull
	l.mirror.FromFork = pull != nil && pull.Fork
	tip := ""
	// A manual run has had its ref looked up, is of the tip, and sets no schedules.
	if pull == nil && l.manual == nil && !strings.HasPrefix(ref, tagRefs) {
		refs, err := l.mirror.Refs(ctx)
		ref = cmp.Or(ref, refs.Default)
		if err != nil || ref == "" {
			return false, err
		}
		l.isDefault = ref == refs.Default
		tip = refs.Commits[ref]
	}
	fetched, err := l.mirror.Fetch(ctx, ref, l.cause.Commit)
	if err != nil {
		return false, err
	}
	commit := record.Commit{
		Verified: true,
		SHA:      fetched.Commit,
		Title:    printable(fetched.Title),
		Author:   printable(fetched.Author),
	}
	if l.forge != nil {
		commit.Link = l.forge.CommitLink(commit.SHA)
	}
	event := evidence.Event{Name: l.event(), Schedule: l.cause.Schedule}
	if pull != nil {
		commit.Number = pull.Number
		commit.Title = printable(pull.Title)
		commit.Link = pull.Link
		event.Number = pull.Number
		event.Fork = pull.Fork
		event.Base = pull.Base
	} else if tag, isTag := strings.CutPrefix(ref, tagRefs); isTag {
		commit.Tag = tag
	} else {
		commit.Branch = strings.TrimPrefix(ref, branchRefs)
	}
	scope, err := l.scope(ctx, ref, commit)
	run, runErr := l.newRun(ctx, l.by, l.Project, string(scope))
	if runErr != nil {
		return false, runErr
	}
	l.isTip = fetched.Tip
	l.Run = run
	l.Run.Event = event.Name
	l.Run.Commit = commit
	l.Run.Held = scope == cache.Fork
	l.Plan = record.Plan{
		Ref:           ref,
		Origin:        l.origin,
		Cause:         &l.cause,
		ReportsStatus: l.forge != nil,
		Submission: record.Submission{
			Project: l.Project, Nonce: l.nonce, Event: event, Push: scope != cache.Fork,
			Source: evidence.Source{
				Repository: l.mirror.Name(),
				Commit:     commit.SHA,
				Branch:     commit.Branch,
				Tag:        commit.Tag,
			},
		},
	}
	l.Plan.NoCache = l.noCache
	l.Plan.Cold = l.cold
	// Each commit of a fork needs an approval of its own, so the last one's is of no more use.
	if scope == cache.Fork {
		l.Plan.Series = ref
	}
	if err != nil || l.isTip || tip == "" {
		return true, err
	}
	// A delivery that comes after the tip's must not deploy over that, so its turn is before all others.
	newer, err := l.db.Runs().List(ctx, []string{l.Project}, record.RunFilter{Ref: commit.Branch, Event: "push", Limit: 20})
	if slices.ContainsFunc(newer.Items,
		func(run record.Run) bool { return run.Commit.Verified && run.Commit.SHA == tip }) {
		l.Plan.Origin = "0-" + l.Run.ID
	}
	return true, err
}

// scope takes nothing from the pipeline.
func (l *launch) scope(ctx context.Context, ref string, commit record.Commit) (cache.Scope, error) {
	switch pull := l.cause.Pull; {
	case pull != nil && pull.Fork:
		return cache.Fork, nil
	case pull != nil:
		return cache.Branch, nil
	case commit.Tag != "" && pipeline.Names(l.TrustedTags).Match(commit.Tag), commit.Branch != "" &&
		pipeline.Names(l.TrustedBranches).Match(commit.Branch):
		return cache.Trusted, nil
	case l.forge == nil:
		return cache.Branch, nil
	}
	protected, err := l.forge.IsProtected(ctx, ref)
	if protected && err == nil {
		return cache.Trusted, nil
	}
	return cache.Branch, err
}

// read completes the plan. wanted is false if the commit asks for no run, as far as that can be told.
func (l *launch) read(ctx context.Context) (problems pipeline.Problems, wanted bool, err error) {
	wanted = l.Run.Event != ""
	if l.isFatal {
		return nil, wanted, errFatal
	}
	// A stranger's commit must not take down each replica in turn.
	defer func() {
		if cause := recover(); cause != nil {
			l.Log.Error("cannot read a commit", "project", l.Project, "panic", cause, "stack", string(debug.Stack()))
			err = errors.New("the server has failed to read the commit; its log says why")
		}
	}()
	files, remove, err := l.export(ctx, l.mirror, l.Run.Commit.SHA)
	defer remove()
	if err == nil {
		err = files.find(l.File)
	}
	if errors.Is(err, project.ErrNoPipeline) && l.manual == nil {
		return nil, false, l.learnSchedules(ctx, nil)
	} else if err != nil {
		return nil, wanted, err
	}
	var params map[string]string
	if l.manual != nil {
		params = l.manual.Parameters
		l.Plan.Jobs = l.manual.Jobs
	}
	plan, problems, err := files.load(ctx, params, &l.Plan.Submission)
	if err != nil || problems.Errors() > 0 {
		return problems, wanted, err
	} else if err := l.learnSchedules(ctx, plan.On.Schedules); err != nil || !wanted {
		return nil, wanted, err
	}
	wanted, err = l.applies(ctx, plan.On)
	if err != nil || !wanted {
		return nil, wanted, err
	}
	found, _, err := l.compose(ctx, &l.PlannedRun)
	// No stranger fills the server's disk without approval.
	if err != nil || found.problems.Errors() > 0 || l.Run.Held {
		return found.problems, true, err
	}
	return nil, true, l.store(ctx, files, &l.PlannedRun, found)
}

func (l *launch) learnSchedules(ctx context.Context, schedules []pipeline.Schedule) error {
	if !l.isDefault || !l.isTip {
		return nil
	}
	return l.putSchedules(ctx, l.Project, schedules)
}

// applies reports whether `on` asks for the run, and finds what has changed.
func (l *launch) applies(ctx context.Context, on pipeline.Triggers) (bool, error) {
	event := &l.Plan.Event
	commit := l.Run.Commit
	if l.manual != nil || event.Schedule != "" {
		return l.manual != nil ||
			slices.ContainsFunc(on.Schedules, func(s pipeline.Schedule) bool { return s.Name == event.Schedule }), nil
	}
	trigger := on.For(event.Name, cmp.Or(event.Base, commit.Tag, commit.Branch))
	if trigger == nil {
		return false, nil
	} else if trigger.CancelSuperseded {
		l.Plan.Series = l.Plan.Ref
	}
	changed, err := l.findChanges(ctx)
	if err != nil {
		return true, err
	}
	event.BaseCommit = changed.base
	l.Plan.Changed = changed.files
	if changed.base == "" || len(trigger.Paths) == 0 {
		return true, nil
	}
	return slices.ContainsFunc(changed.files, glob.Compile(trigger.Paths).Match), nil
}
