package server

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/job"
)

// maxRunsBack bounds the search for a branch's last run that has passed. Beyond it, all files count as changed.
const maxRunsBack = 50

// changes is what `changed()` and a trigger's `paths` go by. Without a base, all files count as changed.
type changes struct {
	base  string
	files []string
}

// backlog is what the earlier runs of a branch leave to the next push.
type backlog struct {
	// changes holds the files of the runs that have not passed, and the commit that the branch had before those.
	changes
	// isUnknown is true if any file may have a change that no run has passed.
	isUnknown bool
}

// findChanges returns what the run's commit has changed.
func (l *launch) findChanges(ctx context.Context) (changes, error) {
	pull := l.cause.Pull
	switch {
	case pull != nil:
		base, files, err := l.mirror.Compare(ctx, branchRefs+pull.Base, l.Run.Commit.SHA, true)
		return changes{base: base, files: files}, err
	case l.Run.Commit.Tag != "" || l.cause.Before == "":
		return changes{}, nil
	}
	return l.findChangesOfPush(ctx)
}

// findChangesOfPush adds the branch's backlog to the push's own changes. It is not enough to compare with the last
// commit that has passed: a revert has the files of that commit, and must still undo what a failed run has done.
func (l *launch) findChangesOfPush(ctx context.Context) (changes, error) {
	left, err := l.findBacklog(ctx)
	if err != nil || left.isUnknown {
		return changes{}, err
	}
	found := left.changes
	// The second comparison also covers the pushes that have had no run, as when a delivery was missed.
	for _, from := range slices.Compact([]string{l.cause.Before, cmp.Or(left.base, l.cause.Before)}) {
		base, files, err := l.mirror.Compare(ctx, from, l.Run.Commit.SHA, false)
		if err != nil || base == "" {
			return changes{}, err
		}
		found.base = base
		found.files = append(found.files, files...)
	}
	slices.Sort(found.files)
	found.files = slices.Compact(found.files)
	return found, nil
}

// findBacklog goes back through the runs of the branch's pushes, up to the last that has passed.
// One that is still under way counts as not passed, as it may yet fail.
func (l *launch) findBacklog(ctx context.Context) (backlog, error) {
	// A run with an origin looks back from there. For a late delivery, that is before all other runs.
	filter := record.RunFilter{Ref: l.Run.Commit.Branch, Event: "push", Before: l.Plan.Origin, Limit: maxRunsBack}
	runs, err := l.db.Runs().List(ctx, []string{l.Project}, filter)
	if err != nil {
		return backlog{}, err
	}
	// In this order, a run that expires meanwhile is found in one place or the other.
	expiredFailure, err := l.db.Runs().LastExpiredFailure(ctx, l.Project, l.Plan.Ref)
	if err != nil {
		return backlog{}, err
	}
	var left backlog
	// passedOnRerun holds the turns of the runs whose work a later run of the same commit has completed.
	passedOnRerun := map[string]bool{}
	for _, run := range runs.Items {
		// A working tree may claim any branch and event.
		if !run.Commit.Verified {
			continue
		}
		earlier, err := l.db.Runs().WithPlan(ctx, run.ID)
		if errors.Is(err, database.ErrNotFound) || run.ID < expiredFailure {
			return backlog{isUnknown: true}, nil
		}
		if err != nil {
			return backlog{}, err
		}
		hasPassed := run.Status == job.Passed && len(earlier.Plan.Jobs) == 0
		switch origin := earlier.Plan.Origin; {
		case origin == "" && (hasPassed || passedOnRerun[run.ID]):
			left.base = run.Commit.SHA
			return left, nil
		case hasPassed:
			passedOnRerun[origin] = true
		case run.Repeats == "" && !passedOnRerun[origin]:
			left.add(&earlier.Plan)
		}
	}
	if expiredFailure != "" || len(runs.Items) == maxRunsBack {
		left.isUnknown = true
	}
	return left, nil
}

// add takes in a run that has not passed, and that is older than those added before.
func (b *backlog) add(plan *record.Plan) {
	b.base = plan.Event.BaseCommit
	b.files = append(b.files, plan.Changed...)
	// A run whose pipeline could not be read has compared nothing, but has not begun any work either.
	if b.base == "" && len(plan.JobNames) == 0 && plan.Cause != nil {
		b.base = plan.Cause.Before
	}
	if b.base == "" {
		b.isUnknown = true
	}
}
