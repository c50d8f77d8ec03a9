package admindb

import (
	"context"

	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/database/sqldb"
)

// Projects stores the projects.
type Projects struct{ tx sqldb.Tx }

// NewProjects returns the store of projects.
func NewProjects(tx sqldb.Tx) Projects { return Projects{tx} }

// List returns all projects, by name.
func (s Projects) List(ctx context.Context) ([]record.Project, error) {
	return sqldb.All(ctx, s.tx, sqldb.Document[record.Project], "SELECT data FROM projects ORDER BY name")
}

// Get returns a project.
func (s Projects) Get(ctx context.Context, name string) (record.Project, error) {
	return sqldb.One(ctx, s.tx, sqldb.Document[record.Project], "SELECT data FROM projects WHERE name = $1", name)
}

// Put creates or replaces a project.
func (s Projects) Put(ctx context.Context, project record.Project) error {
	const query = "INSERT INTO projects VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET data = $2"
	return s.tx.Exec(ctx, query, project.Name, sqldb.JSON(&project))
}

// Add creates a project without settings, unless it exists.
func (s Projects) Add(ctx context.Context, name string) error {
	const query = "INSERT INTO projects VALUES ($1, $2) ON CONFLICT DO NOTHING"
	return s.tx.Exec(ctx, query, name, sqldb.JSON(&record.Project{Name: name}))
}

// Variables stores the vars and secrets of projects and their environments.
type Variables struct{ tx sqldb.Tx }

// NewVariables returns the store of vars and secrets.
func NewVariables(tx sqldb.Tx) Variables { return Variables{tx} }

// List returns a project's variables. The project's own come before those of its environments.
func (s Variables) List(ctx context.Context, project string) ([]record.Variable, error) {
	const query = `SELECT project, environment, name, secret, trusted_only, value FROM variables
		WHERE project = $1 ORDER BY environment, name`
	columns := func(v *record.Variable) []any {
		return []any{&v.Project, &v.Environment, &v.Name, &v.Secret, &v.TrustedOnly, &v.Value}
	}
	return sqldb.All(ctx, s.tx, columns, query, project)
}

// Put creates or replaces a variable.
func (s Variables) Put(ctx context.Context, variable record.Variable) error {
	const query = `INSERT INTO variables VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (project, environment, secret, name) DO UPDATE SET trusted_only = $5, value = $6`
	return s.tx.Exec(ctx, query,
		variable.Project, variable.Environment, variable.Name, variable.Secret, variable.TrustedOnly, variable.Value)
}

// Delete removes a variable, whatever its value. It fails with ErrNotFound if there is none.
func (s Variables) Delete(ctx context.Context, variable record.Variable) error {
	const query = "DELETE FROM variables WHERE project = $1 AND environment = $2 AND name = $3 AND secret = $4"
	return s.tx.ExecFound(ctx, query, variable.Project, variable.Environment, variable.Name, variable.Secret)
}
