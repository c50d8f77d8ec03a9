package runner

import (
	"context"

	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// Replay sends the events of a stored result, as if its job had just run. It needs only Blobs, Secrets and Events.
func (r *Runner) Replay(ctx context.Context, spec *job.Spec, result *job.Result) (job.Outcome, error) {
	outcome := job.Outcome{Name: spec.Name, Status: job.Passed, Cached: true, Result: *result}
	steps := replayer{blobs: r.Blobs, masked: r.masked(spec), events: &jobEvents{job: spec.Name, handle: r.Events}}
	for i, step := range result.Steps {
		if err := steps.replay(ctx, i, step); err != nil {
			return outcome, err
		}
	}
	return outcome, nil
}

// replayer sends the events of a job's stored steps.
type replayer struct {
	blobs  *cas.Store
	masked *secret.Patterns
	events *jobEvents
}

func (r replayer) replay(ctx context.Context, index int, step job.StepResult) error {
	if step.Status != job.Skipped {
		r.events.send(job.StepStarted{Job: r.events.job, Step: index, Cached: true})
	}
	defer r.events.send(job.StepEnded{Job: r.events.job, Step: index, Result: step})
	if step.Log == nil {
		return nil
	}

	// The log was masked when it was stored, but this run may know more secrets.
	output := r.masked.Writer(outputWriter{ctx: ctx, events: r.events, step: index})
	if err := r.blobs.Copy(output, step.Log.Digest); err != nil {
		return err
	}
	return output.Close()
}
