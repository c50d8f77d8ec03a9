package database

import (
	"context"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

// Setting returns a value of the server's own.
func (tx Tx) Setting(ctx context.Context, name string) ([]byte, error) {
	return one(ctx, tx, only[[]byte], "SELECT value FROM settings WHERE name = $1", name)
}

// PutSetting replaces one.
func (tx Tx) PutSetting(ctx context.Context, name string, value []byte) error {
	return tx.do(ctx, "INSERT INTO settings VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2", name, value)
}

// AddSetting is true for the one caller that finds it unset.
func (tx Tx) AddSetting(ctx context.Context, name string, value []byte) (bool, error) {
	return tx.exec(ctx, "INSERT INTO settings VALUES ($1, $2) ON CONFLICT DO NOTHING", name, value)
}

// SwapSetting stores a value unless another has taken the place of the old one, which is nil for none.
func (tx Tx) SwapSetting(ctx context.Context, name string, old, value []byte) error {
	return tx.do(ctx, "INSERT INTO settings VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2 WHERE settings.value = $3", name, value, old)
}

// Pools returns them by name.
func (tx Tx) Pools(ctx context.Context) ([]api.Pool, error) {
	return all(ctx, tx, asJSON[api.Pool], "SELECT data FROM pools ORDER BY name")
}

// PutPool creates or replaces one.
func (tx Tx) PutPool(ctx context.Context, pool api.Pool) error {
	tx.notify(QueueTopic)
	return tx.do(ctx, "INSERT INTO pools VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET data = $2", pool.Name,
		document(&pool))
}

// Projects returns them by name.
func (tx Tx) Projects(ctx context.Context) ([]api.Project, error) {
	return all(ctx, tx, asJSON[api.Project], "SELECT data FROM projects ORDER BY name")
}

// Project returns one.
func (tx Tx) Project(ctx context.Context, name string) (api.Project, error) {
	return one(ctx, tx, asJSON[api.Project], "SELECT data FROM projects WHERE name = $1", name)
}

// PutProject creates or replaces one.
func (tx Tx) PutProject(ctx context.Context, project api.Project) error {
	return tx.do(ctx, "INSERT INTO projects VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET data = $2", project.Name,
		document(&project))
}

// AddProject creates one unless it is there.
func (tx Tx) AddProject(ctx context.Context, name string) error {
	return tx.do(ctx, "INSERT INTO projects VALUES ($1, $2) ON CONFLICT DO NOTHING", name,
		document(&api.Project{Name: name}))
}

// Tokens returns them all, expired ones too.
func (tx Tx) Tokens(ctx context.Context) ([]api.Token, error) {
	return all(ctx, tx, asJSON[api.Token], "SELECT data FROM tokens ORDER BY id")
}

// Token returns the one whose value has a hash.
func (tx Tx) Token(ctx context.Context, hash string) (api.Token, error) {
	return one(ctx, tx, asJSON[api.Token], "SELECT data FROM tokens WHERE hash = $1", hash)
}

// AddToken stores all but its value.
func (tx Tx) AddToken(ctx context.Context, token api.Token, hash string) error {
	token.Value = ""
	return tx.do(ctx, "INSERT INTO tokens VALUES ($1, $2, $3)", token.ID, hash, document(&token))
}

// DeleteToken revokes one.
func (tx Tx) DeleteToken(ctx context.Context, id string) error {
	return tx.change(ctx, "DELETE FROM tokens WHERE id = $1", id)
}

// Variable has a var's value, or a secret's sealed one, in Stored.
type Variable struct {
	api.Variable
	Stored []byte
}

// Variables returns those of a project, its own before those of its environments.
func (tx Tx) Variables(ctx context.Context, project string) ([]Variable, error) {
	return all(ctx, tx, func(v *Variable) []any {
		return []any{&v.Project, &v.Environment, &v.Name, &v.Secret, &v.TrustedOnly, &v.Stored}
	},
		"SELECT project, environment, name, secret, trusted_only, value FROM variables WHERE project = $1 ORDER BY environment, name", project)
}

// PutVariable creates or replaces one.
func (tx Tx) PutVariable(ctx context.Context, v Variable) error {
	return tx.do(ctx, "INSERT INTO variables VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (project, environment, secret, name) DO UPDATE SET trusted_only = $5, value = $6",
		v.Project, v.Environment, v.Name, v.Secret, v.TrustedOnly, v.Stored)
}

// DeleteVariable removes one.
func (tx Tx) DeleteVariable(ctx context.Context, v api.Variable) error {
	return tx.change(ctx, "DELETE FROM variables WHERE project = $1 AND environment = $2 AND name = $3 AND secret = $4",
		v.Project, v.Environment, v.Name, v.Secret)
}

// Audit notes a deed, in the transaction that does it.
func (tx Tx) Audit(ctx context.Context, actor, action, target string) error {
	return tx.do(ctx, "INSERT INTO audit (time, actor, action, target) VALUES ($1, $2, $3, $4)", now(), actor, action,
		target)
}

// Deeds returns a page of the audit log.
func (tx Tx) Deeds(ctx context.Context, afterID int64) ([]api.Deed, error) {
	return all(ctx, tx,
		func(d *api.Deed) []any { return []any{&d.ID, (*moment)(&d.Time), &d.Actor, &d.Action, &d.Target} },
		"SELECT id, time, actor, action, target FROM audit WHERE id > $1 ORDER BY id LIMIT 1000", afterID)
}

// ExpireDeeds trims the audit log.
func (tx Tx) ExpireDeeds(ctx context.Context, before time.Time) error {
	return tx.do(ctx, "DELETE FROM audit WHERE time < $1", before.UnixMilli())
}
