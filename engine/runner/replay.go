package runner

import (
	"context"

	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/job"
)

// Replay shows a stored result as if its job had just run.
func (r *Runner) Replay(ctx context.Context, spec *job.Spec, result *job.Result) (job.Outcome, error) {
	outcome := job.Outcome{Name: spec.Name, Status: job.Passed, Cached: true, Result: *result}
	masked := r.masked(spec)
	for i, step := range result.Steps {
		if err := r.replayStep(ctx, spec, masked, i, step); err != nil {
			return outcome, err
		}
	}
	return outcome, nil
}

func (r *Runner) replayStep(
	ctx context.Context,
	spec *job.Spec,
	masked *secret.Patterns,
	index int,
	step job.StepResult,
) error {
	name := spec.Name
	if step.Status != job.Skipped {
		r.Events(job.StepStarted{Job: name, Step: index, Cached: true})
	}
	defer r.Events(job.StepEnded{Job: name, Step: index, Result: step})
	if step.Log == nil {
		return nil
	}
	// The log was masked when it was stored, but this run may know more secrets.
	output := masked.Writer(eventWriter{ctx, r.Events, name, index})
	if err := r.Blobs.Copy(output, step.Log.Digest); err != nil {
		return err
	}
	return output.Close()
}

// eventWriter turns a step's log into events.
type eventWriter struct {
	ctx    context.Context
	events func(job.Event)
	job    string
	step   int
}

func (w eventWriter) Write(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	w.events(job.Output{Job: w.job, Step: w.step, Data: p})
	return len(p), nil
}
