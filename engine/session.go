package engine

import (
	"context"

	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// Session decides how long a job's work lasts. With SingleRun, all work ends with its run. In a watch, runs follow
// each other as the source is edited, and a run takes over each job of an earlier run that no edit has affected.
type Session interface {
	// Lifetime returns the context for work that several jobs share, such as pulling an image, given the run's context.
	Lifetime(ctx context.Context) context.Context

	// Find reports whether the run can take a job over from an earlier run. The outcome is nil if the job is still
	// running.
	Find(j *pipeline.Job, spec *job.Spec) (outcome *job.Outcome, found bool)

	// Do returns the outcome of a job. It calls work, unless it takes the job over from an earlier run.
	Do(ctx context.Context, j *pipeline.Job, spec *job.Spec, emit func(job.Event), work Work) (job.Outcome, error)

	// IsEdited reports whether a job differs from the running job of its name in more than the artifacts of its needs.
	IsEdited(j *pipeline.Job, spec *job.Spec) bool

	// Cancel stops each running job for whose name isObsolete is true, and waits for those jobs to end.
	Cancel(isObsolete func(name string) bool)
}

// Work reuses or executes one job, and pushes its image.
type Work func(ctx context.Context, emit func(job.Event)) (job.Outcome, error)

// SingleRun is the Session of a run that shares no job with another run.
type SingleRun struct{}

// Lifetime returns the run's own context.
func (SingleRun) Lifetime(ctx context.Context) context.Context { return ctx }

// Find finds nothing.
func (SingleRun) Find(*pipeline.Job, *job.Spec) (*job.Outcome, bool) { return nil, false }

// Do calls work.
func (SingleRun) Do(
	ctx context.Context,
	_ *pipeline.Job,
	_ *job.Spec,
	emit func(job.Event),
	work Work,
) (job.Outcome, error) {
	return work(ctx, emit)
}

// IsEdited returns false.
func (SingleRun) IsEdited(*pipeline.Job, *job.Spec) bool { return false }

// Cancel has nothing to stop.
func (SingleRun) Cancel(func(name string) bool) {}

// isObsolete reports whether this run is sure to have no use for a job that an earlier run has left running. If that
// depends on the outcomes of the job's needs, it returns false, and Session.Do decides when the job is ready.
func (r *run) isObsolete(ctx context.Context, name string) bool {
	j := r.byName[name]
	if j == nil || j.Skip != "" || j.settled {
		return true
	}
	if j.takenOver || j.Deferred {
		return false
	}
	spec, err := r.buildSpec(ctx, j, j.Job)
	return err == nil && r.Session.IsEdited(j.Job, spec.Spec)
}
