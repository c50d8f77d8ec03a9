package rundb

import (
	"context"

	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/database/sqldb"
)

// Environments stores the environments of projects, with their rules.
type Environments struct{ tx sqldb.Tx }

// NewEnvironments returns the store of environments.
func NewEnvironments(tx sqldb.Tx) Environments { return Environments{tx} }

// List returns a project's environments, by name.
func (s Environments) List(ctx context.Context, project string) ([]record.Environment, error) {
	const query = "SELECT data FROM environments WHERE project = $1 ORDER BY name"
	return sqldb.All(ctx, s.tx, sqldb.Document[record.Environment], query, project)
}

// Get returns an environment.
func (s Environments) Get(ctx context.Context, project, name string) (record.Environment, error) {
	const query = "SELECT data FROM environments WHERE project = $1 AND name = $2"
	return sqldb.One(ctx, s.tx, sqldb.Document[record.Environment], query, project, name)
}

// Put creates or replaces an environment.
func (s Environments) Put(ctx context.Context, environment record.Environment) error {
	const query = "INSERT INTO environments VALUES ($1, $2, $3) ON CONFLICT (project, name) DO UPDATE SET data = $3"
	return s.tx.Exec(ctx, query, environment.Project, environment.Name, sqldb.JSON(&environment))
}

// Add creates an environment without rules, unless it exists.
func (s Environments) Add(ctx context.Context, project, name string) error {
	const query = "INSERT INTO environments VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
	return s.tx.Exec(ctx, query, project, name, sqldb.JSON(&record.Environment{Project: project, Name: name}))
}

// Delete removes an environment with its variables. Its deployments stay, but their runs expire like any others.
// It fails with ErrNotFound if there is no such environment.
func (s Environments) Delete(ctx context.Context, project, name string) error {
	const deleteEnvironment = "DELETE FROM environments WHERE project = $1 AND name = $2"
	if err := s.tx.ExecFound(ctx, deleteEnvironment, project, name); err != nil {
		return err
	}
	const deleteVariables = "DELETE FROM variables WHERE project = $1 AND environment = $2"
	if err := s.tx.Exec(ctx, deleteVariables, project, name); err != nil {
		return err
	}
	const stopKeeping = "UPDATE deployments SET kept = FALSE WHERE project = $1 AND environment = $2 AND kept"
	return s.tx.Exec(ctx, stopKeeping, project, name)
}
