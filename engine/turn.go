package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/engine/runner"
	"github.com/ingot-ci/ingot/engine/schedule"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// takeTurn sets the job's outcome.
func (r *run) takeTurn(ctx context.Context, j *jobRun, turn schedule.Turn) (ending schedule.Ending, err error) {
	if ctx.Err() != nil {
		j.outcome.Status = job.Canceled
		return schedule.Blocked, nil
	}
	if ending, standsIn := r.standIn(j); standsIn {
		return ending, nil
	}
	j.ahead = turn.Ahead
	var problems pipeline.Problems
	if turn.Skip == "" {
		j.Job, problems = r.resolve(j)
		turn.Skip = j.Skip
	}
	if turn.Skip != "" {
		r.cancelFlights(func(name string) bool { return name == j.Name })
		j.outcome.Why = []string{turn.Skip}
		return turn.Ending, nil
	}

	started := job.Started{Job: j.Name}
	for _, step := range j.Steps {
		started.Steps = append(started.Steps, step.Name)
	}
	r.emit(started)
	j.began = time.Now()
	if len(problems) > 0 {
		j.outcome = failed(job.Failure{Message: problems[0].String(), Fix: problems[0].Fix})
	} else {
		j.outcome, err = r.admit(ctx, j)
	}
	// A job that this run took over has run for longer.
	j.outcome.Name, j.outcome.Duration = j.Name, max(j.outcome.Duration, time.Since(j.began))
	j.outcome.Allowed = j.AllowFailure && j.outcome.Status == job.Failed && err == nil && !j.refused

	switch {
	case err != nil && ctx.Err() != nil:
		j.outcome.Status = job.Canceled
		j.outcome.Failure = nil
	case err != nil:
		j.outcome.Status = job.Lost
		j.outcome.Failure = nil
	case j.outcome.Status == job.Passed || j.outcome.Allowed:
		return schedule.Passed, nil
	case j.outcome.Status == job.Failed:
		return schedule.Failed, nil
	}
	return schedule.Blocked, err
}

// standIn gives a job that has ended before, or that a rebuild leaves out, the outcome that it had.
func (r *run) standIn(j *jobRun) (ending schedule.Ending, standsIn bool) {
	outcome, standsIn := r.Rebuild[j.Name]
	if r.Fleet != nil {
		outcome, standsIn = r.Fleet.Ended(j.Name)
	}
	if standsIn {
		j.outcome = outcome
	}
	if outcome.Status == job.Failed && !outcome.Allowed {
		return schedule.Failed, standsIn
	} else if r.Fleet != nil && (outcome.Status == job.Lost || outcome.Status == job.Canceled) {
		return schedule.Blocked, standsIn
	}
	return schedule.Passed, standsIn
}

func failed(failure job.Failure) job.Outcome {
	return job.Outcome{Status: job.Failed, Failure: &failure}
}

// resolve fills in what the job reads of its needs.
func (r *run) resolve(j *jobRun) (*pipeline.Job, pipeline.Problems) {
	return r.Plan.Resolve(j.Job, func(need string) pipeline.Ending {
		outcome := &r.byName[need].outcome
		if outcome.Allowed {
			return pipeline.Ending{Status: string(job.Passed), Outputs: outcome.Result.Outputs}
		}
		return pipeline.Ending{Status: string(outcome.Status), Outputs: outcome.Result.Outputs}
	})
}

// admit describes a job whose turn it is, and fails it if it cannot run.
func (r *run) admit(ctx context.Context, j *jobRun) (job.Outcome, error) {
	// The key cannot stand in for this check: it does not say which need needs which.
	if failure, err := r.findClash(j); err != nil {
		return job.Outcome{}, err
	} else if failure != nil {
		return failed(*failure), nil
	}
	described, err := r.describe(ctx, j.Job, j.files)
	if mistake, isMistake := errors.AsType[*unrunnable](err); isMistake {
		return failed(mistake.Failure), nil
	} else if err != nil {
		return job.Outcome{}, err
	}
	// What may have had side effects is not done twice, whatever has changed.
	if earlier, found := r.Done[j.Name]; found &&
		(earlier.Result.Key == described.Key() || described.AlwaysRunning() != nil) {
		return earlier, nil
	}
	if r.Fleet != nil {
		if refusal, err := r.Fleet.Admit(ctx, j.Job); err != nil {
			return job.Outcome{}, err
		} else if refusal != nil {
			// To allow a job's failure is not to allow a refusal.
			j.refused = true
			return failed(*refusal), nil
		} else if j.Environment != "" {
			j.began = time.Now()
		}
	}
	return r.carry(ctx, j, described)
}

// produceInTurn holds the job's concurrency group while it runs and pushes.
func (r *run) produceInTurn(
	ctx context.Context,
	j *jobRun,
	d *description,
	emit func(job.Event),
) (outcome job.Outcome, err error) {
	defer func(began time.Time) { outcome.Duration = max(outcome.Duration, time.Since(began)) }(time.Now())
	// A shell or a rebuild deploys nothing.
	if j.Concurrency != "" && j.Name != r.Shell && r.Rebuild == nil && r.Fleet == nil {
		claim := cas.Claim{Holder: cas.HolderOf(r.ID, j.Name), Waiting: func(holder cas.Holder) {
			reason := fmt.Sprintf("waiting for another job of the concurrency group %q: %s", j.Concurrency, holder)
			emit(job.Waiting{Job: j.Name, Slow: true, Reason: reason})
		}}
		release, newer, turnErr := r.cache.TakeTurn(ctx, j.Concurrency, r.arrival, claim)
		if turnErr != nil || newer != "" {
			return cache.Overtaken(newer, j.Concurrency), turnErr
		}
		defer release()
		// An older run that waits for the group looks for this as soon as it has it.
		defer func() {
			if err == nil {
				r.notePass(j, &outcome)
			}
		}()
	}
	outcome, err = r.produce(ctx, j, d, emit)
	if err == nil && outcome.Status == job.Passed {
		addImageOutputs(j.Job, &outcome.Result)
		err = r.push(ctx, j, &outcome, emit)
	}
	return outcome, err
}

// produce finds the job's result in the cache, or else executes the job.
func (r *run) produce(
	ctx context.Context,
	j *jobRun,
	d *description,
	emit func(job.Event),
) (outcome job.Outcome, err error) {
	executor := &runner.Runner{
		Run:          r.ID,
		Blobs:        r.Blobs,
		Cache:        r.cache,
		NoCache:      r.NoCache,
		Cold:         r.Cold,
		Rebuild:      r.Rebuild != nil,
		Events:       emit,
		Secrets:      r.Secrets,
		SSHAgent:     r.SSHAgent,
		HostLoopback: r.Config.HostLoopback,
		Shared:       r.Shared,
	}
	result := j.foreseen
	reason := ""
	unvouched := false
	if result == nil || result.Key != d.Key() {
		result, reason, unvouched = r.lookup(ctx, d.Spec)
	}
	// With all its steps reused, nothing would have been witnessed.
	executor.NoCache = r.NoCache || unvouched
	if result != nil {
		if newer, err := r.overtakenBy(j); newer != "" || err != nil {
			return cache.Overtaken(newer, j.Concurrency), err
		}
		// A fleet's logs are replayed by whoever follows the run.
		r.noteReuse(j, d, result)
		if r.Fleet != nil {
			return job.Outcome{Status: job.Passed, Cached: true, Result: *result}, nil
		}
		r.share(d.Spec, false)
		return executor.Replay(ctx, d.Spec, result)
	}
	named := r.named(j, d)
	answer := r.explain(ctx, j, named, reason, nil)
	defer func() {
		if outcome.Status != job.Skipped {
			outcome.Why = answer.Reasons
			outcome.Since = answer.Since
		}
	}()

	task := runner.Task{Spec: d.Spec, Shell: j.Name == r.Shell}
	task.Archives, task.Source, err = r.freeze(ctx, j)
	if err != nil {
		return outcome, err
	}
	execute := func() (job.Outcome, error) { return r.place(ctx, j, d, executor, task) }
	if r.Fleet != nil {
		execute = func() (job.Outcome, error) { return r.order(ctx, j, d, task, executor.NoCache) }
	} else if err := r.fetchInputs(ctx, d); err != nil {
		return outcome, err
	}
	if r.Shell == "" || task.Shell {
		executor.Terminal = r.Terminal
	}
	if task.Shell || r.Rebuild != nil {
		return execute()
	}
	end := r.notebook.Begin(r.ID, named)
	outcome, err = execute()
	if err == nil && outcome.Status != job.Skipped {
		end(&outcome)
		r.share(d.Spec, true)
	}
	return outcome, err
}
