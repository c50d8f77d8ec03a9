package server

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/job"
)

// Each agent caches steps by itself. When one fails or is executed afresh, no other
// agent may bring its old pass back. So the server limits the age of what they reuse.

// stepNames returns a name for each step that is the same on all agents, and in all jobs that begin alike.
func stepNames(task *api.Task) []digest.Digest {
	names := make([]digest.Digest, len(task.Spec.Steps))
	after := job.Execution(task.Namespace().Name())
	for i := range names {
		names[i] = digest.Digest(task.Spec.StepKey(i, after))
		after = job.Execution(names[i])
	}
	return names
}

func failedSteps(task *api.Task, outcome *job.Outcome) (failed []digest.Digest) {
	for i, step := range outcome.Result.Steps {
		if step.Status == job.Failed {
			failed = append(failed, stepNames(task)[i])
		}
	}
	return failed
}

func (s *Server) limitAges(ctx context.Context, task *api.Task) error {
	revoked, err := s.db.Cache().Revocations(ctx, stepNames(task))
	if err != nil || !slices.ContainsFunc(revoked, func(at time.Time) bool { return !at.IsZero() }) {
		return err
	}
	// A replica whose clock is ahead of the one that dated a revocation would let the old pass through.
	now, err := s.db.Now(ctx)
	for i, at := range revoked {
		if limit, age := &task.Spec.Steps[i].MaxAge, max(now.Sub(at), 1); !at.IsZero() {
			*limit = min(cmp.Or(*limit, age), age)
		}
	}
	return err
}
