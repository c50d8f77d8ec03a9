package queue

import (
	"context"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/job"
)

// Each agent caches steps by itself. When a step fails or is executed afresh on one agent, no other agent may bring its
// old pass back. So the server notes when the step was revoked, and lets agents reuse only executions that are newer
// than that.

// stepNames returns a name for each step of a task. A step has the same name on all agents, and in all jobs that
// begin with the same steps.
func stepNames(task *api.Task) []digest.Digest {
	names := make([]digest.Digest, len(task.Spec.Steps))
	previous := job.Execution(task.Namespace().Name())
	for i := range names {
		names[i] = digest.Digest(task.Spec.StepKey(i, previous))
		previous = job.Execution(names[i])
	}
	return names
}

// failedSteps returns the names of the steps that have failed in an outcome.
func failedSteps(task *api.Task, outcome *job.Outcome) []digest.Digest {
	var failed []digest.Digest
	for i, step := range outcome.Result.Steps {
		if step.Status == job.Failed {
			failed = append(failed, stepNames(task)[i])
		}
	}
	return failed
}

// limitStepAges lowers the maximum age of each of a task's steps to the time since that step was revoked.
func limitStepAges(ctx context.Context, db *database.DB, task *api.Task) error {
	revocations, err := db.Cache().Revocations(ctx, stepNames(task))
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(revocations, func(revoked time.Time) bool { return !revoked.IsZero() }) {
		return nil
	}
	// The database's clock has dated the revocations. A replica's own clock may be ahead, and let the old pass through.
	now, err := db.Now(ctx)
	if err != nil {
		return err
	}

	for i, revoked := range revocations {
		if revoked.IsZero() {
			continue
		}
		// An age of zero would mean no limit.
		age := max(now.Sub(revoked), time.Nanosecond)
		step := &task.Spec.Steps[i]
		if step.MaxAge == 0 || step.MaxAge > age {
			step.MaxAge = age
		}
	}
	return nil
}
