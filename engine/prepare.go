package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/ingot-ci/ingot/engine/schedule"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/job"
)

// prepare reads all that the run takes from outside, so that no later edit can
// reach a job. Only jobs that may execute have their files copied. It reports
// whether some job is sure to.
func (r *run) prepare(ctx context.Context) (executes bool, err error) {
	if err := r.resolveImages(ctx); err != nil {
		return false, err
	}
	const attempts = 3
	for attempt := 1; ; attempt++ {
		executes, err := r.readSource(ctx)
		switch {
		case !errors.Is(err, source.ErrChanged):
			r.hintAtLock()
			return executes, err
		case attempt == attempts:
			return false, fault.WithFix(err, "if a program keeps writing it, list it in .gitignore or leave it out of `inputs`")
		}
		if r.Source, err = r.Source.Again(ctx); err != nil {
			return false, err
		}
	}
}

func (r *run) readSource(ctx context.Context) (executes bool, err error) {
	r.frozen.reset()
	pending := slices.DeleteFunc(slices.Clone(r.jobs), func(j *jobRun) bool { return j.Skip != "" })
	for _, j := range pending {
		if j.files, err = r.selectFiles(ctx, j.Job); err != nil {
			return false, err
		}
	}
	settled, executes, err := r.forecast(ctx)
	for _, j := range pending {
		if err == nil && !settled[j] {
			_, _, err = r.freeze(ctx, j)
		}
	}
	return executes, err
}

// forecast plays the run through for as long as jobs are cached or skipped,
// and returns those jobs.
func (r *run) forecast(ctx context.Context) (settled map[*jobRun]bool, executes bool, err error) {
	settled = map[*jobRun]bool{}
	turns := r.newSchedule()
	for turn, ready := turns.Next(); ready; turn, ready = turns.Next() {
		j := r.byName[turn.Job]
		j.foreseen, j.outcome = nil, job.Outcome{Status: job.Skipped}
		skipped := turn.Skip != ""
		if !skipped {
			if skipped, err = r.foresee(ctx, j); err != nil {
				return nil, false, err
			}
		}
		switch {
		case skipped:
			turns.End(j.Name, turn.Ending)
		case j.foreseen != nil:
			turns.End(j.Name, schedule.Passed)
		default:
			executes = true
			continue
		}
		settled[j] = true
	}
	return settled, executes, nil
}

// foresee looks a job up in the cache. What is wrong with it is left for its turn.
func (r *run) foresee(ctx context.Context, j *jobRun) (skipped bool, err error) {
	resolved, problems := r.resolve(j)
	if resolved.Skip != "" || len(problems) > 0 {
		return resolved.Skip != "", nil
	}
	described, err := r.describe(ctx, resolved, j.files)
	if _, isMistake := errors.AsType[*unrunnable](err); isMistake {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if j.foreseen, _ = r.lookup(described.Spec); j.foreseen != nil {
		j.outcome = job.Outcome{Status: job.Passed, Result: *j.foreseen}
		addImageOutputs(resolved, &j.outcome.Result)
	}
	return false, nil
}
