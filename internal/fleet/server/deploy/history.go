package deploy

import (
	"context"
	"slices"

	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/job"
)

// Rollout is what one release has done in an environment: the last deployment of each of its jobs that the gate has
// let through, the latest first. A release is a run together with its reruns. A Rollout is never empty.
type Rollout []record.Deployment

// isWhole reports whether all of the rollout's deployments have passed.
func (r Rollout) isWhole() bool {
	return !slices.ContainsFunc(r, func(deployment record.Deployment) bool { return deployment.Status != job.Passed })
}

func (r Rollout) hasJob(name string) bool {
	return slices.ContainsFunc(r, func(deployment record.Deployment) bool { return deployment.Job == name })
}

// repeats reports whether everything that the rollout deployed was also deployed by another rollout.
func (r Rollout) repeats(other Rollout) bool {
	for _, deployment := range r {
		isSame := func(candidate record.Deployment) bool {
			return candidate.Job == deployment.Job && candidate.Commit.SHA == deployment.Commit.SHA &&
				slices.Equal(candidate.Deliverables, deployment.Deliverables)
		}
		if !slices.ContainsFunc(other, isSame) {
			return false
		}
	}
	return true
}

// History holds the recent rollouts of an environment, the latest first.
type History []Rollout

// ReadHistory returns the history of an environment.
func ReadHistory(ctx context.Context, db *database.DB, project, environment string) (History, error) {
	latestFirst, err := db.Deployments().History(ctx, project, environment)
	if err != nil {
		return nil, err
	}
	var past History
	for _, deployment := range latestFirst {
		i := past.indexOf(deployment.Release)
		if i < 0 {
			past = append(past, Rollout{deployment})
		} else if !past[i].hasJob(deployment.Job) {
			past[i] = append(past[i], deployment)
		}
	}
	return past, nil
}

// indexOf returns the index of a release's rollout, or -1.
func (h History) indexOf(release string) int {
	return slices.IndexFunc(h, func(rollout Rollout) bool { return rollout[0].Release == release })
}

// Current returns the last rollout that was whole, or nil.
func (h History) Current() Rollout {
	i := slices.IndexFunc(h, Rollout.isWhole)
	if i < 0 {
		return nil
	}
	return h[i]
}

// Previous returns the rollout that a rollback brings back, or nil. If the latest rollout is incomplete, that is the
// last whole one. Otherwise it is the last whole one that has deployed something different from the latest.
func (h History) Previous() Rollout {
	if len(h) == 0 {
		return nil
	}
	latest := h[0]
	for _, rollout := range h[1:] {
		if rollout.isWhole() && (!latest.isWhole() || !rollout.repeats(latest)) {
			return rollout
		}
	}
	return nil
}
