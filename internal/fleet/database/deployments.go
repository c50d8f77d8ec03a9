package database

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/job"
)

// keptRuns is how many of the runs that have deployed to an environment outlast the retention, so that it can be rolled back.
const keptRuns = 10

const listedCargo = 200

// Environments returns those of a project.
func (tx Tx) Environments(ctx context.Context, project string) ([]api.Environment, error) {
	return all(ctx, tx, asJSON[api.Environment], "SELECT data FROM environments WHERE project = $1 ORDER BY name",
		project)
}

// Environment returns one.
func (tx Tx) Environment(ctx context.Context, project, name string) (api.Environment, error) {
	return one(ctx, tx, asJSON[api.Environment], "SELECT data FROM environments WHERE project = $1 AND name = $2",
		project, name)
}

// PutEnvironment creates or replaces one.
func (tx Tx) PutEnvironment(ctx context.Context, e api.Environment) error {
	return tx.do(ctx, "INSERT INTO environments VALUES ($1, $2, $3) ON CONFLICT (project, name) DO UPDATE SET data = $3", e.Project, e.Name, document(&e))
}

// AddEnvironment creates one without rules, unless it is there.
func (tx Tx) AddEnvironment(ctx context.Context, project, name string) error {
	return tx.do(ctx, "INSERT INTO environments VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", project, name,
		document(&api.Environment{Project: project, Name: name}))
}

// DeleteEnvironment leaves its history.
func (tx Tx) DeleteEnvironment(ctx context.Context, project, name string) error {
	if err := tx.change(ctx, "DELETE FROM environments WHERE project = $1 AND name = $2", project, name); err != nil {
		return err
	}
	return cmp.Or(
		tx.do(ctx, "DELETE FROM variables WHERE project = $1 AND environment = $2", project, name),
		tx.do(ctx, "UPDATE deployments SET kept = FALSE WHERE project = $1 AND environment = $2 AND kept", project,
			name))
}

// DeploymentsOf returns those of a run.
func (tx Tx) DeploymentsOf(ctx context.Context, run string) ([]api.Deployment, error) {
	return all(ctx, tx, asJSON[api.Deployment], "SELECT data FROM deployments WHERE run = $1 ORDER BY id", run)
}

// LockDeployment returns a job's.
func (tx Tx) LockDeployment(ctx context.Context, run, name string) (api.Deployment, error) {
	return one(ctx, tx, asJSON[api.Deployment],
		"UPDATE deployments SET kept = kept WHERE run = $1 AND job = $2 RETURNING data", run, name)
}

// AddDeployment does nothing for a job that has one.
func (tx Tx) AddDeployment(ctx context.Context, d api.Deployment) error {
	whole := d.Cargo
	d.Cargo = whole[:min(len(whole), listedCargo)]
	d.MoreCargo = max(len(whole)-listedCargo, 0)
	added, err := tx.exec(ctx,
		"INSERT INTO deployments VALUES ($1, $2, $3, $4, $5, $6, 0, FALSE, FALSE, $7) ON CONFLICT DO NOTHING",
		d.ID, d.Project, d.Environment, d.Run, d.Job, d.Status, document(&d))
	for _, cargo := range whole {
		if added && err == nil {
			err = tx.do(ctx, "INSERT INTO cargo VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", d.Project, cargo.Digest,
				d.ID)
		}
	}
	return err
}

// DecisionsTopic is that of the deployments of a run.
func DecisionsTopic(run string) Topic { return Topic("decisions " + run) }

// UpdateDeployment replaces one that is locked.
func (tx Tx) UpdateDeployment(ctx context.Context, d api.Deployment) error {
	tx.notify(DecisionsTopic(d.Run))
	tx.notify(EventsTopic(d.Run))
	passed := d.Status == job.Passed
	acted := !d.Cleared.IsZero() && !d.Finished.IsZero() && d.Status != job.Skipped
	finished, err := tx.placeOfEnd(ctx, d)
	if err != nil {
		return err
	}
	err = tx.do(ctx,
		"UPDATE deployments SET status = $2, finished = $3, kept = $4, acted = $5, data = $6 WHERE id = $1",
		d.ID, d.Status, finished, passed, acted, document(&d))
	if err != nil || !passed {
		return err
	}
	return tx.do(ctx, `UPDATE deployments SET kept = FALSE WHERE id IN (SELECT id FROM deployments WHERE project = $1 AND environment = $2 AND kept AND run NOT IN (
		SELECT run FROM deployments WHERE project = $1 AND environment = $2 AND kept GROUP BY run ORDER BY max(finished) DESC LIMIT $3)`+tx.skipLocked()+")", d.Project, d.Environment, keptRuns)
}

// placeOfEnd returns the value of the column finished, which decides what is current and what a rollback
// brings back. It is after that of each earlier end in the environment, whatever the clocks have said.
func (tx Tx) placeOfEnd(ctx context.Context, d api.Deployment) (int64, error) {
	if d.Finished.IsZero() {
		return 0, nil
	}
	last, err := one(ctx, tx, only[int64],
		"SELECT coalesce(max(finished), 0) FROM deployments WHERE project = $1 AND environment = $2 AND acted",
		d.Project, d.Environment)
	return max(d.Finished.UnixMilli(), last+1), err
}

// Deployments returns a page, the newest first.
func (tx Tx) Deployments(ctx context.Context, filter api.DeploymentFilter) ([]api.Deployment, error) {
	query := "SELECT data FROM deployments WHERE project = $1"
	args := []any{filter.Project}
	for _, term := range [][2]string{
		{"environment = $%d", filter.Environment}, {"id < $%d", filter.Before},
		{"id IN (SELECT deployment FROM cargo WHERE project = $1 AND digest LIKE $%d || '%%')", filter.Digest.String()},
	} {
		if term[1] != "" {
			args = append(args, term[1])
			query += " AND " + fmt.Sprintf(term[0], len(args))
		}
	}
	return all(ctx, tx, asJSON[api.Deployment], query+" ORDER BY id DESC LIMIT 50", args...)
}

// Cleared returns the latest deployments that have been at work in an environment, the last to end first.
func (tx Tx) Cleared(ctx context.Context, project, environment string) ([]api.Deployment, error) {
	return all(ctx, tx, asJSON[api.Deployment],
		"SELECT data FROM deployments WHERE project = $1 AND environment = $2 AND acted ORDER BY finished DESC, id DESC LIMIT 300", project, environment)
}

// NewerWaiting counts the runs after one that wait for the same environment's approvers.
func (tx Tx) NewerWaiting(ctx context.Context, d api.Deployment) (int, error) {
	return one(ctx, tx, only[int],
		"SELECT count(DISTINCT run) FROM deployments WHERE project = $1 AND environment = $2 AND status = 'waiting' AND run > $3", d.Project, d.Environment, d.Run)
}

// KeptRuns returns those that an environment may be rolled back to.
func (tx Tx) KeptRuns(ctx context.Context) ([]string, error) {
	return all(ctx, tx, only[string], "SELECT DISTINCT run FROM deployments WHERE kept")
}

// EndDeployments gives a status to those of a run, or of one of its jobs, that have not ended.
func (tx Tx) EndDeployments(ctx context.Context, run, name string, status job.Status) error {
	open, err := all(ctx, tx, asJSON[api.Deployment],
		"UPDATE deployments SET kept = kept WHERE run = $1 AND (job = $2 OR $2 = '') AND finished = 0 RETURNING data",
		run, name)
	for _, d := range open {
		// Nothing has happened in the environment.
		if d.Status == api.Waiting {
			d.Status = job.Canceled
		} else {
			d.Status = status
		}
		d.Why = ""
		d.Finished = time.Now().UTC()
		err = cmp.Or(err, tx.UpdateDeployment(ctx, d))
	}
	return err
}
