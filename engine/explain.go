package engine

import (
	"context"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache/why"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/job"
)

// named adds to a job's Spec the names that an explanation uses.
func (r *run) named(j *jobRun, d *description) *why.Description {
	named := &why.Description{Spec: d.Spec, Images: map[digest.Digest]string{}, Artifacts: map[string]*job.Bundle{}}
	for _, step := range d.Steps {
		named.Steps = append(named.Steps, step.Name)
		for _, handover := range step.Artifacts {
			named.Artifacts[handover.Job] = r.byName[handover.Job].artifacts()
		}
	}
	for _, used := range d.images {
		named.Images[used.Digest] = used.Ref.String()
	}
	for _, used := range imagesOf(j.Job) {
		if used.Job != "" {
			if found, err := r.imageAt(r.life, j, used, d.Sandbox.Platform); err == nil {
				named.Images[found.Digest] = "that of job " + used.Job
			}
		}
	}
	return named
}

// explain says why a job has to run. reason is the cache's, if it has one.
func (r *run) explain(
	ctx context.Context,
	j *jobRun,
	named *why.Description,
	reason string,
	pending []string,
) why.Answer {
	question := why.Question{Description: named, Pending: pending}
	question.Diff = func(earlier digest.Digest, step int) ([]source.Change, bool) {
		r.frozen.mu.Lock()
		defer r.frozen.mu.Unlock()
		if step < 0 {
			return r.frozen.sets.Diff(ctx, earlier, nil)
		}
		return r.frozen.sets.Diff(ctx, earlier, j.files.steps[step].files)
	}
	switch {
	case reason == "":
		return r.notebook.Explain(question)
	// That it always runs does not tell what this run does differently.
	case named.Spec.AlwaysRunning() != nil:
		answer := r.notebook.Changes(question)
		answer.Reasons = slices.Insert(answer.Reasons, 0, reason)
		return answer
	}
	return why.Answer{Reasons: []string{reason}}
}

// noteReuse keeps what will explain the job's next miss for as long as its result.
func (r *run) noteReuse(j *jobRun, d *description, result *job.Result) {
	r.notebook.Reuse(j.Name, result, func() *why.Description { return r.named(j, d) })
	r.frozen.mu.Lock()
	defer r.frozen.mu.Unlock()
	for _, set := range j.files.steps {
		if set.digest != "" {
			r.frozen.sets.Keep(set.digest)
		}
	}
}
