package server

import (
	"context"
	"slices"

	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/job"
)

// rollout is what one release has done in an environment: the last deployment of each job that was let through, the latest first.
type rollout []record.Deployment

func (r rollout) passed() rollout {
	return slices.DeleteFunc(slices.Clone(r), func(d record.Deployment) bool { return d.Status != job.Passed })
}

func (r rollout) isWhole() bool { return len(r.passed()) == len(r) }

// repeats reports whether it has deployed nothing that another has not.
func (r rollout) repeats(other rollout) bool {
	return !slices.ContainsFunc(r, func(d record.Deployment) bool {
		return !slices.ContainsFunc(other, func(o record.Deployment) bool {
			return o.Job == d.Job && o.Commit.SHA == d.Commit.SHA && slices.Equal(o.Deliverables, d.Deliverables)
		})
	})
}

// rollouts is an environment's recent history, the latest first.
type rollouts []rollout

func (s *Server) rollouts(ctx context.Context, project, environment string) (all rollouts, err error) {
	ended, err := s.db.Deployments().History(ctx, project, environment)
	for _, d := range ended {
		i := slices.IndexFunc(all, func(r rollout) bool { return r[0].Release == d.Release })
		if i < 0 {
			all = append(all, rollout{d})
		} else if !slices.ContainsFunc(all[i], func(later record.Deployment) bool { return later.Job == d.Job }) {
			all[i] = append(all[i], d)
		}
	}
	return all, err
}

// current is the last that was whole, or nil.
func (all rollouts) current() rollout {
	if i := slices.IndexFunc(all, rollout.isWhole); i >= 0 {
		return all[i]
	}
	return nil
}

// previous is what a rollback brings back, or nil. After one that broke off, that is the last that was whole.
func (all rollouts) previous() rollout {
	for i, r := range all {
		if i > 0 && r.isWhole() && (!all[0].isWhole() || !r.repeats(all[0])) {
			return r
		}
	}
	return nil
}
