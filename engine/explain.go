package engine

import (
	"context"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache/why"
	"github.com/ingot-ci/ingot/engine/inspect"
	"github.com/ingot-ci/ingot/engine/jobspec"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/job"
)

// describe returns a job's Spec together with the names of its steps, images and needs, for explanations.
func (r *run) describe(j *jobRun, spec *jobspec.Resolved) *why.Description {
	description := &why.Description{
		Spec:      spec.Spec,
		Images:    map[digest.Digest]string{},
		Artifacts: map[string]*job.Bundle{},
	}
	for _, step := range spec.Steps {
		description.Steps = append(description.Steps, step.Name)
		for _, handover := range step.Artifacts {
			description.Artifacts[handover.Job] = r.byName[handover.Job].artifacts()
		}
	}
	for _, image := range spec.Images {
		description.Images[image.Digest] = image.Ref.String()
	}

	// The user knows an image that a need has built by the need's name, and not by its reference.
	for _, planned := range inspect.Images(j.Job) {
		if planned.Job == "" {
			continue
		}
		image, err := r.specs.Images.Find(r.lifetime, planned, spec.Sandbox.Platform, r.needsOf(j.Job))
		if err == nil {
			description.Images[image.Digest] = "that of job " + planned.Job
		}
	}
	return description
}

// explain says why a job has to execute. lookupReason is the reason that the lookup has given, if any. pending holds
// the needs whose artifacts are not known yet.
func (r *run) explain(
	ctx context.Context,
	j *jobRun,
	description *why.Description,
	lookupReason string,
	pending []string,
) why.Answer {
	question := why.Question{
		Description: description,
		Pending:     pending,
		Diff: func(earlier digest.Digest, step int) ([]source.Change, bool) {
			return r.freezer.Diff(ctx, earlier, &j.files, step)
		},
	}
	if lookupReason == "" {
		return r.Executions.Explain(question)
	}
	// For a job that always runs, the user also wants to know what this run does differently from the last.
	if description.Spec.AlwaysRunning() != nil {
		answer := r.Executions.Changes(question)
		answer.Reasons = slices.Insert(answer.Reasons, 0, lookupReason)
		return answer
	}
	return why.Answer{Reasons: []string{lookupReason}}
}

// noteReuse records the job's description, so that its next cache miss can be explained. The record lasts as long as
// the reused result.
func (r *run) noteReuse(j *activeJob, result *job.Result) {
	r.Executions.Reuse(j.Name, result, func() *why.Description { return r.describe(j.jobRun, j.spec) })
	r.freezer.KeepListings(&j.files)
}
