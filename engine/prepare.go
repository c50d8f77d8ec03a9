package engine

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ingot-ci/ingot/engine/schedule"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fault/panics"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/internal/source/frozen"
	"github.com/ingot-ci/ingot/job"
)

// prepare resolves the images and hashes the source, and then calls use. It
// starts again if that finds a file changed.
func (r *run) prepare(ctx context.Context, use func(context.Context) error) error {
	if err := r.resolveImages(ctx); err != nil {
		return err
	}
	const attempts = 3
	for attempt := 1; ; attempt++ {
		err := r.selectAll(ctx)
		if err == nil {
			err = use(ctx)
		}
		switch {
		case !errors.Is(err, source.ErrChanged):
			r.Source.Remember()
			r.hintAtLock()
			return err
		case attempt == attempts:
			return fault.WithFix(err,
				"if a program keeps writing it, list it in .gitignore or leave it out of `inputs`")
		}
		r.Source, err = r.Source.Again(ctx)
		if err != nil {
			return err
		}
	}
}

func (r *run) selectAll(ctx context.Context) (err error) {
	r.frozen.sets = frozen.New(r.Blobs, r.Source)
	r.frozen.whole = ""
	for _, j := range r.jobs {
		if j.Skip == "" && err == nil {
			j.files, err = r.selectFiles(ctx, j.Job)
		}
	}
	return err
}

// freezeUnsettled copies the files of each job that may execute, so that no
// later edit can reach it. To find those, it plays the run through for as long
// as the jobs' outcomes are known.
func (r *run) freezeUnsettled(ctx context.Context) error {
	for _, j := range r.jobs {
		j.settled = false
		j.foreseen = nil
		j.flight = nil
		j.outcome = job.Outcome{Status: job.Skipped}
	}
	r.executes = false
	for turns := r.newSchedule(); ; {
		wave, err := r.foreseeReady(ctx, turns)
		if err != nil {
			return err
		} else if len(wave) == 0 {
			break
		}
		for _, turn := range wave {
			j := r.byName[turn.Job]
			switch ending, standsIn := r.standIn(j); {
			case standsIn:
				turns.End(j.Name, ending)
			case !j.settled:
				r.executes = true
			case j.outcome.Status == job.Skipped:
				turns.End(j.Name, turn.Ending)
			case j.outcome.Status == job.Passed || j.AllowFailure:
				j.outcome.Allowed = j.outcome.Status != job.Passed
				turns.End(j.Name, schedule.Passed)
			default:
				turns.End(j.Name, schedule.Failed)
			}
		}
	}
	for _, j := range r.jobs {
		j.expected = 0
		if j.settled || j.Skip != "" || j.flight != nil {
			continue
		}
		// Without a past, the longest path is the one with the most jobs.
		j.expected = r.notebook.Expected(j.Name)
		if j.expected == 0 {
			j.expected = time.Second
		}
		if _, _, err := r.freeze(ctx, j); err != nil {
			return err
		}
	}
	return nil
}

// foreseeReady looks side by side at all jobs whose turn it is.
func (r *run) foreseeReady(ctx context.Context, turns *schedule.Schedule) (wave []schedule.Turn, err error) {
	for turn, ready := turns.Next(); ready; turn, ready = turns.Next() {
		wave = append(wave, turn)
	}
	var group errgroup.Group
	parts := runtime.GOMAXPROCS(0)
	// They then wait for the network.
	if r.Shared != nil {
		parts = max(parts, 16)
	}
	for part := range slices.Chunk(wave, len(wave)/parts+1) {
		group.Go(panics.Guard(func() (err error) {
			for _, turn := range part {
				j := r.byName[turn.Job]
				j.settled = turn.Skip != ""
				if !j.settled && err == nil {
					j.settled, err = r.foresee(ctx, j)
				}
			}
			return err
		}))
	}
	return wave, group.Wait()
}

// foresee sets a job's outcome if it is known. What is wrong with the job is left for its turn.
func (r *run) foresee(ctx context.Context, j *jobRun) (settled bool, err error) {
	if _, standsIn := r.standIn(j); standsIn {
		return true, nil
	}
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
	j.flight = r.flightOf(resolved, described.Spec)
	if j.flight != nil {
		settled = j.flight.hasLanded() && j.flight.err == nil
		if settled {
			j.outcome = j.flight.outcome
		}
		return settled, nil
	}
	j.foreseen, _, _ = r.lookup(ctx, described.Spec)
	if j.foreseen != nil {
		j.outcome = job.Outcome{Status: job.Passed, Result: *j.foreseen}
		addImageOutputs(resolved, &j.outcome.Result)
	}
	return j.foreseen != nil, nil
}
