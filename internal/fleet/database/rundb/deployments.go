package rundb

import (
	"context"
	"fmt"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/database/sqldb"
	"github.com/ingot-ci/ingot/internal/fleet/database/topic"
	"github.com/ingot-ci/ingot/job"
)

const (
	// keptRuns is how many of the runs that have deployed to an environment outlast the retention, so that the
	// environment can be rolled back to them.
	keptRuns = 10
	// listedDeliverables is how many deliverables the document of a deployment holds.
	listedDeliverables = 200
)

// Deployments stores the history of the jobs that have come to an environment's gate.
type Deployments struct{ tx sqldb.Tx }

// NewDeployments returns the store of deployments.
func NewDeployments(tx sqldb.Tx) Deployments { return Deployments{tx} }

// Add stores a new deployment. It does nothing for a job that has one.
func (s Deployments) Add(ctx context.Context, deployment record.Deployment) error {
	deliverables := deployment.Deliverables
	deployment.Deliverables = deliverables[:min(len(deliverables), listedDeliverables)]
	deployment.MoreDeliverables = len(deliverables) - len(deployment.Deliverables)

	const insert = "INSERT INTO deployments VALUES ($1, $2, $3, $4, $5, $6, 0, FALSE, FALSE, $7) ON CONFLICT DO NOTHING"
	added, err := s.tx.ExecAffected(ctx, insert, deployment.ID, deployment.Project, deployment.Environment,
		deployment.Run, deployment.Job, deployment.Status, sqldb.JSON(&deployment))
	if err != nil || !added {
		return err
	}

	const index = "INSERT INTO cargo VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
	for _, deliverable := range deliverables {
		if err := s.tx.Exec(ctx, index, deployment.Project, deliverable.Digest, deployment.ID); err != nil {
			return err
		}
	}
	return nil
}

// Lock returns a job's deployment, and locks its row until the transaction ends.
func (s Deployments) Lock(ctx context.Context, run, jobName string) (record.Deployment, error) {
	const query = "UPDATE deployments SET kept = kept WHERE run = $1 AND job = $2 RETURNING data"
	return sqldb.One(ctx, s.tx, sqldb.Document[record.Deployment], query, run, jobName)
}

// Update replaces a deployment that the transaction has locked.
func (s Deployments) Update(ctx context.Context, deployment record.Deployment) error {
	s.tx.Notify(topic.Decisions(deployment.Run))
	s.tx.Notify(topic.Events(deployment.Run))
	finished, err := s.finishOrder(ctx, deployment)
	if err != nil {
		return err
	}

	passed := deployment.Status == job.Passed
	// A deployment counts as having acted if it has ended and may have changed its environment.
	acted := !deployment.Cleared.IsZero() && !deployment.Finished.IsZero() && deployment.Status != job.Skipped
	const update = "UPDATE deployments SET status = $2, finished = $3, kept = $4, acted = $5, data = $6 WHERE id = $1"
	err = s.tx.Exec(ctx, update, deployment.ID, deployment.Status, finished, passed, acted, sqldb.JSON(&deployment))
	if err != nil || !passed {
		return err
	}
	return s.stopKeepingOldRuns(ctx, deployment.Project, deployment.Environment)
}

// finishOrder returns the value of the column "finished", which decides what is current and what a rollback brings
// back. It is higher than that of every earlier deployment in the environment, whatever the clocks have said.
func (s Deployments) finishOrder(ctx context.Context, deployment record.Deployment) (int64, error) {
	if deployment.Finished.IsZero() {
		return 0, nil
	}
	const query = "SELECT coalesce(max(finished), 0) FROM deployments WHERE project = $1 AND environment = $2 AND acted"
	last, err := sqldb.One(ctx, s.tx, sqldb.Scalar[int64], query, deployment.Project, deployment.Environment)
	return max(deployment.Finished.UnixMilli(), last+1), err
}

// stopKeepingOldRuns lets all but an environment's latest keptRuns expire.
func (s Deployments) stopKeepingOldRuns(ctx context.Context, project, environment string) error {
	const (
		kept       = "FROM deployments WHERE project = $1 AND environment = $2 AND kept"
		latestRuns = "SELECT run " + kept + " GROUP BY run ORDER BY max(finished) DESC LIMIT $3"
		older      = "SELECT id " + kept + " AND run NOT IN (" + latestRuns + ")"
	)
	query := "UPDATE deployments SET kept = FALSE WHERE id IN (" + older + s.tx.SkipLocked() + ")"
	return s.tx.Exec(ctx, query, project, environment, keptRuns)
}

// EndOpen gives a status to the deployments of a run that have not ended. Given a job's name, it ends only that job's
// deployment. It needs a transaction.
func (s Deployments) EndOpen(ctx context.Context, run, jobName string, status job.Status) error {
	const lock = `UPDATE deployments SET kept = kept WHERE run = $1 AND (job = $2 OR $2 = '') AND finished = 0
		RETURNING data`
	open, err := sqldb.All(ctx, s.tx, sqldb.Document[record.Deployment], lock, run, jobName)
	if err != nil {
		return err
	}

	for _, deployment := range open {
		if deployment.Status == record.Waiting {
			// Nothing has happened in the environment.
			deployment.Status = job.Canceled
		} else {
			deployment.Status = status
		}
		deployment.Why = ""
		deployment.Finished = time.Now().UTC()
		if err := s.Update(ctx, deployment); err != nil {
			return err
		}
	}
	return nil
}

// OfRun returns a run's deployments, the oldest first.
func (s Deployments) OfRun(ctx context.Context, run string) ([]record.Deployment, error) {
	const query = "SELECT data FROM deployments WHERE run = $1 ORDER BY id"
	return sqldb.All(ctx, s.tx, sqldb.Document[record.Deployment], query, run)
}

// List returns up to 50 deployments that match a filter, the newest first.
func (s Deployments) List(ctx context.Context, filter record.DeploymentFilter) ([]record.Deployment, error) {
	query := "SELECT data FROM deployments WHERE project = $1"
	args := []any{filter.Project}
	narrow := func(condition, value string) {
		if value != "" {
			args = append(args, value)
			query += " AND " + fmt.Sprintf(condition, len(args))
		}
	}

	narrow("environment = $%d", filter.Environment)
	narrow("id < $%d", filter.Before)
	narrow("id IN (SELECT deployment FROM cargo WHERE project = $1 AND digest LIKE $%d || '%%')",
		filter.Digest.String())
	return sqldb.All(ctx, s.tx, sqldb.Document[record.Deployment], query+" ORDER BY id DESC LIMIT 50", args...)
}

// History returns the last 300 deployments that were let through to an environment and have ended, the last first.
func (s Deployments) History(ctx context.Context, project, environment string) ([]record.Deployment, error) {
	const query = `SELECT data FROM deployments WHERE project = $1 AND environment = $2 AND acted
		ORDER BY finished DESC, id DESC LIMIT 300`
	return sqldb.All(ctx, s.tx, sqldb.Document[record.Deployment], query, project, environment)
}

// CountNewerWaiting counts the runs that are newer than a deployment's, and wait at the same environment.
func (s Deployments) CountNewerWaiting(ctx context.Context, deployment record.Deployment) (int, error) {
	const query = `SELECT count(DISTINCT run) FROM deployments
		WHERE project = $1 AND environment = $2 AND status = 'waiting' AND run > $3`
	return sqldb.One(ctx, s.tx, sqldb.Scalar[int], query, deployment.Project, deployment.Environment, deployment.Run)
}

// KeptRuns returns the IDs of the runs that an environment may be rolled back to.
func (s Deployments) KeptRuns(ctx context.Context) ([]string, error) {
	return sqldb.All(ctx, s.tx, sqldb.Scalar[string], "SELECT DISTINCT run FROM deployments WHERE kept")
}
