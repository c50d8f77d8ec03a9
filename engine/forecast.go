package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/ingot-ci/ingot/cache/why"
	"github.com/ingot-ci/ingot/engine/inspect"
	"github.com/ingot-ci/ingot/engine/jobspec"
	"github.com/ingot-ci/ingot/engine/schedule"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// Decision is what a run would do with a job, provided that the job's needs pass.
type Decision string

// The values of Decision.
const (
	Cached Decision = "cached"
	Runs   Decision = "run"
	// Depends means that the answer depends on what a need produces when it executes.
	Depends Decision = "depends"
	Skipped Decision = "skipped"
)

// Forecast says what a run would do with one job, and why.
type Forecast struct {
	Name     string
	Decision Decision
	// Key is empty unless all of the job's inputs are known.
	Key job.Key
	// On holds the needs that the job Depends on.
	On []string
	// Why and Since mean what they do in a job.Outcome. For a job that Depends on others, Why holds the changes that
	// are known already.
	Why   []string
	Since string
}

// ForecastJobs says what Run would do with each job, in the plan's order. It executes nothing.
func ForecastJobs(ctx context.Context, options Options, backend Backend) ([]Forecast, error) {
	r := newRun(ctx, options, backend)
	if err := r.prepare(ctx, r.forecastAll); err != nil {
		return nil, err
	}
	forecasts := make([]Forecast, len(r.jobs))
	for i, j := range r.jobs {
		forecasts[i] = j.forecast.Forecast
	}
	return forecasts, nil
}

// jobForecast is a Forecast, and what else was found out in making it.
type jobForecast struct {
	Forecast
	// mayBeSkipped is true if a need that has yet to execute decides whether the job runs at all.
	mayBeSkipped bool
	// spec lacks the artifacts that are still to be made. It is nil if anything else is unknown.
	spec *jobspec.Resolved
}

// mayExecute reports whether the job's outputs, artifacts and image are unknown until the run.
func (p *jobForecast) mayExecute() bool { return p.Decision == Runs || p.Decision == Depends }

// willFail predicts that a job starts and fails at once.
func (p *jobForecast) willFail(message string) {
	p.Decision = Runs
	p.On = nil
	p.Why = []string{"it will fail: " + message}
}

// forecastAll simulates a run in which every job that is not skipped passes.
func (r *run) forecastAll(ctx context.Context) error {
	simulation := r.newSchedule()
	for {
		ready, ok := simulation.Next()
		if !ok {
			return nil
		}
		j := r.byName[ready.Job]
		j.forecast = jobForecast{Forecast: Forecast{Name: j.Name, Decision: Depends}}
		j.outcome = job.Outcome{Status: job.Passed}
		if err := r.forecastJob(ctx, j, ready); err != nil {
			return err
		}

		ending := schedule.Passed
		if j.forecast.Decision == Skipped {
			j.outcome.Status = job.Skipped
			ending = ready.Ending
		}
		simulation.End(j.Name, ending)
	}
}

// forecastJob sets the forecast of a ready job. The job's Decision stays Depends unless its outcome can be determined.
func (r *run) forecastJob(ctx context.Context, j *jobRun, ready schedule.Ready) error {
	p := &j.forecast
	p.On = r.decidingNeeds(j, ready)
	p.mayBeSkipped = len(p.On) > 0
	if p.mayBeSkipped {
		return nil
	}

	skip := ready.Skip
	resolved := j.Job
	if skip == "" {
		var problems pipeline.Problems
		resolved, problems = r.resolve(j)
		if len(problems) > 0 {
			p.willFail(problems[0].String())
			return nil
		}
		skip = resolved.Skip
	}
	if skip != "" {
		p.Decision = Skipped
		p.Why = []string{skip}
		return nil
	}

	p.On = r.pendingProducers(j, resolved)
	// A Spec can be built without some artifacts, but not without the job's image.
	if slices.ContainsFunc(p.On, func(need string) bool { return inspect.UsesImageOf(resolved, need) }) {
		return nil
	}

	clash, err := r.findArtifactClash(j)
	if err != nil {
		return err
	}
	// A need that has yet to execute could still replace the files that clash.
	if clash != nil && len(p.On) == 0 {
		p.willFail(clash.Message)
		return nil
	}

	p.spec, err = r.buildSpec(ctx, j, resolved)
	if mistake, ok := errors.AsType[*jobspec.UnrunnableError](err); ok {
		p.willFail(mistake.Message)
		return nil
	}
	if err != nil {
		return err
	}
	r.forecastLookup(ctx, j, resolved)
	return nil
}

// decidingNeeds returns the jobs that have yet to execute, and whose outcomes decide whether a job runs at all.
func (r *run) decidingNeeds(j *jobRun, ready schedule.Ready) []string {
	// The simulation skips each job that runs only after a failure, as nothing fails in it. A real run may not.
	runsAfterFailure := j.When == pipeline.WhenFailed
	if j.Skip != "" || (ready.Skip != "" && !runsAfterFailure) {
		return nil
	}

	var names []string
	for _, need := range j.Needs {
		other := &r.byName[need.Job].forecast
		if other.mayExecute() && (j.Deferred || runsAfterFailure || other.mayBeSkipped) {
			names = append(names, need.Job)
		}
	}
	if len(names) > 0 || !runsAfterFailure {
		return names
	}

	// A failure further upstream starts the job too, although all its own needs are cached.
	upstream := r.upstream(j.Job)
	for _, other := range r.jobs {
		if upstream[other.Name] && other.forecast.mayExecute() {
			names = append(names, other.Name)
		}
	}
	return names
}

// pendingProducers returns the needs that have yet to execute, and whose artifacts or image a job may get.
func (r *run) pendingProducers(j *jobRun, resolved *pipeline.Job) []string {
	var names []string
	for _, need := range j.Needs {
		other := r.byName[need.Job]
		if !other.forecast.mayExecute() {
			continue
		}
		mayHaveArtifacts := len(other.Artifacts) > 0 || other.Deferred
		getsArtifacts := need.Artifacts && mayHaveArtifacts && inspect.ReceivesArtifacts(resolved)
		if getsArtifacts || inspect.UsesImageOf(resolved, need.Job) {
			names = append(names, need.Job)
		}
	}
	return names
}

// forecastLookup completes the forecast of a job that has a Spec, by what is stored under the Spec's key.
func (r *run) forecastLookup(ctx context.Context, j *jobRun, resolved *pipeline.Job) {
	p := &j.forecast
	isKeyFinal := len(p.On) == 0
	found := r.lookup(ctx, p.spec.Spec)
	if isKeyFinal {
		p.Key = p.spec.Key()
	}
	if isKeyFinal && found.result != nil {
		p.Decision = Cached
		j.outcome.Result = *found.result
		addImageOutputs(resolved, &j.outcome.Result)
		return
	}

	reason := found.reason
	executesAnyway := r.NoCache || p.spec.AlwaysRunning() != nil
	if !isKeyFinal && !executesAnyway {
		// The lookup was for the job without the pending artifacts, which is not the job that will run.
		reason = ""
	}
	answer := r.explain(ctx, j, r.describe(j, p.spec), reason, p.On)
	p.Why = answer.Reasons
	p.Since = answer.Since

	isFirstRun := slices.Equal(p.Why, []string{why.FirstRun})
	if isKeyFinal || reason != "" || isFirstRun {
		p.Decision = Runs
		p.On = nil
	}
}
