package engine

import (
	"errors"

	"github.com/ingot-ci/ingot/cache/shared"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// maxRepairs is how often a run starts again. Each attempt stops at the first bad blob, so one may not be enough.
const maxRepairs = 3

// Repairable reports whether an error of Run was caused by a missing or damaged blob. Another attempt at the run makes
// that blob afresh.
func Repairable(err error) bool {
	return errors.Is(err, cas.ErrDamaged) || errors.Is(err, shared.ErrWithdrawn)
}

// Repair starts a run again when it has found a blob damaged or missing, unless that could repeat a side effect.
type Repair struct {
	// Jobs holds the jobs of the run's Plan, and Blobs is the run's store.
	Jobs  []*pipeline.Job
	Blobs *cas.Store
	// Notice gets a message before each further attempt.
	Notice func(message string)
}

// Run makes attempts at a run, and returns what the last one returned. The function attempt calls the package's
// Run, with done as Options.Done.
func (r Repair) Run(attempt func(done map[string]job.Outcome) ([]job.Outcome, error)) ([]job.Outcome, error) {
	var done map[string]job.Outcome
	for repairs := 0; ; repairs++ {
		outcomes, err := attempt(done)
		if !Repairable(err) || repairs == maxRepairs {
			return outcomes, err
		}

		next, safe := r.keep(done, outcomes)
		if !safe {
			return outcomes, err
		}
		done = next
		r.Notice(err.Error() + "; starting again without it")
	}
}

// keep returns the outcomes of the jobs that have executed, in the last attempt or an earlier one, so that the next
// attempt does not repeat them. safe is false if the next attempt would have to repeat a job that may have had side
// effects.
func (r Repair) keep(earlier map[string]job.Outcome, last []job.Outcome) (done map[string]job.Outcome, safe bool) {
	done = map[string]job.Outcome{}
	for i, outcome := range last {
		ended := outcome.Status == job.Passed || outcome.Status == job.Failed
		// The last attempt may have stopped before the job was ready.
		if kept, found := earlier[outcome.Name]; found && !ended {
			outcome = kept
			ended = true
		}

		if ended && !outcome.Cached && r.Blobs.Keep(outcome.Result.Blobs()...) {
			done[outcome.Name] = outcome
		} else if mayHaveHadEffects(r.Jobs[i], outcome) {
			return nil, false
		}
	}
	return done, true
}

// mayHaveHadEffects reports whether a step of the job has executed that may have changed something outside its sandbox.
func mayHaveHadEffects(planned *pipeline.Job, outcome job.Outcome) bool {
	for i, step := range outcome.Result.Steps {
		if step.Cached || step.Status == job.Skipped {
			continue
		}
		// The steps of a deferred job are resolved only once its needs have ended, so they are not known here.
		if planned.Deferred || planned.Steps[i].Reuse.Never != "" || outcome.Outside != nil {
			return true
		}
		// Only the outcome of a job that has passed says whether its connections were downloads.
		mayConnect := planned.Steps[i].Reuse.Vouched || planned.Steps[i].Inputs != nil
		if outcome.Status != job.Passed && len(step.Reached) > 0 && !mayConnect {
			return true
		}
	}
	return false
}
