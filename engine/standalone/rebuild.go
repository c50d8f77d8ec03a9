package standalone

import (
	"context"

	"github.com/ingot-ci/ingot/cache/why"
	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/engine/schedule"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// makeRebuild turns a run into the reproduction of an earlier run. leftOut holds the original outcome of each job that
// is not rebuilt. Later jobs read that outcome, and the user sees the job as skipped.
func (r *run) makeRebuild(leftOut map[string]job.Outcome) {
	r.backend.Results = rebuildResults{Results: r.backend.Results, leftOut: leftOut}
	r.backend.Groups = rebuildGroups{}
	r.executor.isRebuild = true

	skipped := map[string]*pipeline.Job{}
	for _, j := range r.engineOptions.Plan.Jobs() {
		if _, isLeftOut := leftOut[j.Name]; isLeftOut {
			skipped[j.Name] = j
		}
	}
	r.present = func(outcome job.Outcome) job.Outcome {
		j := skipped[outcome.Name]
		if j == nil {
			return outcome
		}
		return engine.WithSkippedSteps(job.Outcome{Name: j.Name, Status: job.Skipped, Why: []string{j.Skip}}, j)
	}
}

// rebuildResults is the engine.Results of a rebuild, which finds no stored result and records no execution.
type rebuildResults struct {
	engine.Results
	leftOut map[string]job.Outcome
}

func (r rebuildResults) StandIn(name string) (engine.StandIn, bool) {
	outcome, found := r.leftOut[name]
	standIn := engine.NewStandIn(outcome)
	// The jobs that are rebuilt have run in the original, so a job that was lost or cancelled there does not stop them.
	if standIn.Ending == schedule.Blocked {
		standIn.Ending = schedule.Passed
	}
	return standIn, found
}

func (rebuildResults) Lookup(context.Context, *job.Spec, func(*job.Result) bool) (*job.Result, string) {
	return nil, "it is being reproduced"
}

func (rebuildResults) Record(*why.Description) func(*job.Outcome) {
	return func(*job.Outcome) {}
}

// rebuildGroups is the engine.Groups of a rebuild. A rebuild deploys nothing, so it neither waits for other runs nor
// overtakes them.
type rebuildGroups struct{}

func (rebuildGroups) Join(context.Context, string, string, func(string)) (engine.Membership, string, error) {
	return engine.NoGroup(), "", nil
}

func (rebuildGroups) NotePass(string) {}

func (rebuildGroups) HasPassed(string, string) (bool, error) { return false, nil }
