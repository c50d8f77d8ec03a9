package frontend

import "github.com/ingot-ci/ingot/pipeline"

// loadIngot is the front end for the format of ingot.yml.
func loadIngot(source pipeline.Source) (Pipeline, pipeline.Problems) {
	parsed, problems := pipeline.Load(source)
	return ingotPipeline{parsed}, problems
}

// ingotPipeline makes a Pipeline of what package pipeline has parsed.
type ingotPipeline struct{ *pipeline.Plan }

func (p ingotPipeline) Name() string { return p.Plan.Name }

func (p ingotPipeline) Triggers() pipeline.Triggers { return p.On }

func (p ingotPipeline) Jobs() []*pipeline.Job { return p.Plan.Jobs }

func (p ingotPipeline) OpenEnded() bool { return p.Plan.OpenEnded }

func (p ingotPipeline) Bind(run *pipeline.Run) (Plan, pipeline.Problems, error) {
	jobs, problems, err := p.Plan.Bind(run)
	return ingotPlan{Plan: p.Plan, jobs: jobs}, problems, err
}

// ingotPlan is an ingotPipeline's Plan for one run.
type ingotPlan struct {
	*pipeline.Plan
	jobs []*pipeline.Job
}

func (p ingotPlan) Jobs() []*pipeline.Job { return p.jobs }
