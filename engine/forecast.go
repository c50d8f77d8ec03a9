package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/ingot-ci/ingot/cache/why"
	"github.com/ingot-ci/ingot/engine/schedule"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// Fate is what a run would do with a job, provided that its needs pass.
type Fate string

// The fates. A job Depends where only what a need yields can tell.
const (
	Cached  Fate = "cached"
	Runs    Fate = "run"
	Depends Fate = "depends"
	Skipped Fate = "skipped"
)

// Forecast is the Fate of a job.
type Forecast struct {
	Name string
	Fate Fate
	// Key is empty unless all that the job sees is known.
	Key job.Key
	// On holds the needs that the job Depends on.
	On []string
	// Why and Since are as in the job's Outcome. For a job that Depends, Why
	// holds the changes that are known already.
	Why   []string
	Since string
}

// Plan says what Run would do with each job, in order. It starts no daemon.
func Plan(ctx context.Context, options Options) ([]Forecast, error) {
	r := newRun(ctx, options)
	if err := r.prepare(ctx, r.predictAll); err != nil {
		return nil, err
	}
	forecasts := make([]Forecast, len(r.jobs))
	for i, j := range r.jobs {
		forecasts[i] = j.prediction.Forecast
	}
	return forecasts, nil
}

// prediction is a Forecast, and what it was made from.
type prediction struct {
	Forecast
	// mayBeSkipped is true where even that depends on a need.
	mayBeSkipped bool
	// described lacks the artifacts that are still to be made. It is nil where more than those is unknown.
	described *description
}

func (r *run) predictAll(ctx context.Context) error {
	turns := r.newSchedule()
	for turn, ready := turns.Next(); ready; turn, ready = turns.Next() {
		j := r.byName[turn.Job]
		j.prediction = prediction{Forecast: Forecast{Name: j.Name, Fate: Depends}}
		j.outcome = job.Outcome{Status: job.Passed}
		if err := r.predict(ctx, j, turn); err != nil {
			return err
		}
		if j.prediction.Fate == Skipped {
			j.outcome.Status = job.Skipped
			turns.End(j.Name, turn.Ending)
		} else {
			turns.End(j.Name, schedule.Passed)
		}
	}
	return nil
}

// awaited returns the needs that have yet to execute, and for which wanted is true.
func (r *run) awaited(j *jobRun, wanted func(need *jobRun, artifacts bool) bool) (names []string) {
	for _, need := range j.Needs {
		if other := r.byName[need.Job]; (other.prediction.Fate == Runs || other.prediction.Fate == Depends) &&
			wanted(other, need.Artifacts) {
			names = append(names, need.Job)
		}
	}
	return names
}

func (r *run) predict(ctx context.Context, j *jobRun, turn schedule.Turn) error {
	p := &j.prediction
	undecided := j.Skip == "" && (job.When(j.When) == job.WhenFailed || turn.Skip == "")
	p.On = r.awaited(j, func(need *jobRun, _ bool) bool {
		return undecided && (j.Deferred || job.When(j.When) == job.WhenFailed || need.prediction.mayBeSkipped)
	})
	// A failure further up counts too, though the needs between may be cached.
	if undecided && job.When(j.When) == job.WhenFailed && len(p.On) == 0 {
		upstream := r.upstream(j)
		for _, other := range r.jobs {
			if upstream[other.Name] && (other.prediction.Fate == Runs || other.prediction.Fate == Depends) {
				p.On = append(p.On, other.Name)
			}
		}
	}
	p.mayBeSkipped = len(p.On) > 0
	if p.mayBeSkipped {
		return nil
	}
	skip := turn.Skip
	resolved := j.Job
	if skip == "" {
		var problems pipeline.Problems
		resolved, problems = r.resolve(j)
		if len(problems) > 0 {
			p.Fate = Runs
			p.Why = []string{"it will fail: " + problems[0].String()}
			return nil
		}
		skip = resolved.Skip
	}
	if skip != "" {
		p.Fate = Skipped
		p.Why = []string{skip}
		return nil
	}

	p.On = r.awaited(j, func(need *jobRun, artifacts bool) bool {
		return artifacts && restStep(resolved) >= 0 && (len(need.Artifacts) > 0 || need.Deferred) ||
			runsIn(resolved, need.Name)
	})
	if slices.ContainsFunc(p.On, func(need string) bool { return runsIn(resolved, need) }) {
		return nil
	}
	clash, err := r.findClash(j)
	if err != nil {
		return err
	} else if clash != nil && len(p.On) == 0 {
		p.Fate = Runs
		p.Why = []string{"it will fail: " + clash.Message}
		return nil
	}
	p.described, err = r.describe(ctx, resolved, j.files)
	if err != nil {
		mistake, isMistake := errors.AsType[*unrunnable](err)
		if !isMistake {
			return err
		}
		p.Fate = Runs
		p.On = nil
		p.Why = []string{"it will fail: " + mistake.Message}
		return nil
	}
	result, reason, _ := r.lookup(ctx, p.described.Spec)
	if len(p.On) == 0 {
		p.Key = p.described.Key()
		if result != nil {
			p.Fate = Cached
			j.outcome.Result = *result
			addImageOutputs(resolved, &j.outcome.Result)
			return nil
		}
	} else if !r.NoCache && p.described.AlwaysRunning() == nil {
		reason = "" // It concerns a job without those artifacts.
	}
	answer := r.explain(ctx, j, r.named(j, p.described), reason, p.On)
	p.Why = answer.Reasons
	p.Since = answer.Since
	if len(p.On) == 0 || reason != "" || slices.Equal(p.Why, []string{why.FirstRun}) {
		p.Fate = Runs
		p.On = nil
	}
	return nil
}
