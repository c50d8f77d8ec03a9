package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ingot-ci/ingot/engine/runner"
	"github.com/ingot-ci/ingot/engine/schedule"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// takeTurn sets the job's outcome.
func (r *run) takeTurn(ctx context.Context, j *jobRun, turn schedule.Turn) (ending schedule.Ending, err error) {
	defer func() { r.emit(job.Ended{Outcome: j.completed()}) }()
	if ctx.Err() != nil {
		j.outcome.Status = job.Canceled
		return schedule.Blocked, nil
	}
	var problems pipeline.Problems
	if turn.Skip == "" {
		j.Job, problems = r.resolve(j)
		turn.Skip = j.Skip
	}
	if turn.Skip != "" {
		j.outcome.Why = []string{turn.Skip}
		return turn.Ending, nil
	}

	started := job.Started{Job: j.Name}
	for _, step := range j.Steps {
		started.Steps = append(started.Steps, step.Name)
	}
	r.emit(started)
	begin := time.Now()
	if len(problems) > 0 {
		j.outcome = failed(job.Failure{Message: problems[0].String(), Fix: problems[0].Fix})
	} else {
		j.outcome, err = r.produceInTurn(ctx, j)
	}
	j.outcome.Name, j.outcome.Duration = j.Name, time.Since(begin)
	j.outcome.Allowed = j.AllowFailure && j.outcome.Status == job.Failed && err == nil

	switch {
	case err != nil && ctx.Err() != nil:
		j.outcome.Status, j.outcome.Failure = job.Canceled, nil
	case err != nil:
		j.outcome.Status, j.outcome.Failure = job.Lost, nil
	case j.outcome.Status == job.Passed || j.outcome.Allowed:
		return schedule.Passed, nil
	case j.outcome.Status == job.Failed:
		return schedule.Failed, nil
	}
	return schedule.Blocked, err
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

// produceInTurn holds the job's concurrency group while it runs and pushes.
func (r *run) produceInTurn(ctx context.Context, j *jobRun) (job.Outcome, error) {
	// A shell deploys nothing.
	if j.Concurrency != "" && j.Name != r.Shell {
		release, newer, err := r.cache.TakeTurn(ctx, j.Concurrency, r.ID, func() {
			r.emit(job.Waiting{Job: j.Name, Slow: true, Reason: fmt.Sprintf("waiting for another job of the concurrency group %q", j.Concurrency)})
		})
		if err != nil || newer != "" {
			return job.Outcome{Status: job.Skipped, Why: []string{fmt.Sprintf("the newer run %s has had the concurrency group %q", newer, j.Concurrency)}}, err
		}
		defer release()
	}
	outcome, err := r.produce(ctx, j)
	if err == nil && outcome.Status == job.Passed {
		addImageOutputs(j.Job, &outcome.Result)
		err = r.push(ctx, j, &outcome)
	}
	return outcome, err
}

// produce finds the job's result in the cache, or else executes the job.
func (r *run) produce(ctx context.Context, j *jobRun) (job.Outcome, error) {
	// The key cannot stand in for this check: it does not say which need needs which.
	if failure, err := r.findClash(j); err != nil {
		return job.Outcome{}, err
	} else if failure != nil {
		return failed(*failure), nil
	}
	resolved, err := r.describe(ctx, j.Job, j.files)
	if mistake, isMistake := errors.AsType[*unrunnable](err); isMistake {
		return failed(mistake.Failure), nil
	} else if err != nil {
		return job.Outcome{}, err
	}
	spec := resolved.Spec
	result, why := j.foreseen, ""
	if result == nil || result.Key != spec.Key() {
		result, why = r.lookup(spec)
	}
	if result != nil {
		return r.runner.Replay(ctx, spec, result)
	}

	task := runner.Task{Spec: spec, Shell: j.Name == r.Shell}
	if task.Archives, task.Source, err = r.freeze(ctx, j); err != nil {
		return job.Outcome{}, err
	}
	for _, used := range resolved.images {
		if err := used.pull(ctx, r); err != nil {
			return job.Outcome{}, err
		}
	}
	if task.Daemon, err = r.connect(ctx); err != nil {
		return job.Outcome{}, err
	}
	executor := *r.runner
	if r.Shell != "" && !task.Shell {
		executor.Terminal = nil
	}
	outcome, err := executor.Execute(ctx, task)
	outcome.Why = []string{why}
	return outcome, err
}

func (r *run) lookup(spec *job.Spec) (result *job.Result, why string) {
	switch {
	case spec.Name == r.Shell:
		return nil, "a shell was asked for"
	case r.NoCache:
		return nil, "--no-cache was given"
	}
	return r.cache.Lookup(spec)
}

func buildOf(j *pipeline.Job) *pipeline.Build {
	if i := slices.IndexFunc(j.Steps, func(s pipeline.Step) bool { return s.Build != nil }); i >= 0 {
		return j.Steps[i].Build
	}
	return nil
}

// unnamedImage is the repository in the `ref` of a build without tags. A later
// job's image or FROM finds it in the store, by its digest.
const unnamedImage = "localhost/built"

// addImageOutputs is apart from the stored result, as tags are in no key.
func addImageOutputs(j *pipeline.Job, result *job.Result) {
	if result.Image == nil {
		return
	}
	name := unnamedImage
	if tags := buildOf(j).Tags; len(tags) > 0 {
		name = tags[0].Value
	}
	// The pipeline has checked the tags.
	ref, _ := images.ParseRef(name)
	outputs := map[string]string{}
	maps.Copy(outputs, result.Outputs)
	outputs["digest"], outputs["ref"] = result.Image.Root.Digest.String(), ref.At(result.Image).String()
	result.Outputs = outputs
}

// push is repeated even when the build was reused.
func (r *run) push(ctx context.Context, j *jobRun, outcome *job.Outcome) error {
	if outcome.Result.Image == nil {
		return nil
	}
	build := buildOf(j.Job)
	say := func(text string) { r.emit(job.Waiting{Job: j.Name, Reason: text, Slow: true}) }
	for _, tag := range build.Tags {
		outcome.Tag = cmp.Or(outcome.Tag, tag.Value)
		ref, err := images.ParseRef(tag.Value)
		switch {
		case err != nil:
			return err
		case !build.Push && r.Push:
			outcome.Warnings = append(outcome.Warnings, "not pushed to "+tag.Value+", as the condition of its push is false")
		case !build.Push:
		case !r.Push:
			say("not pushing " + tag.Value + " without --push")
		default:
			say("pushing " + tag.Value)
			if err := r.Images.Push(ctx, outcome.Result.Image, ref); err != nil {
				return fmt.Errorf("%s: %w", tag.Pos, err)
			}
			outcome.Pushed = append(outcome.Pushed, tag.Value)
		}
	}
	return nil
}
