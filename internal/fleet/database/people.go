package database

import (
	"context"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

// Grants returns them all.
func (tx Tx) Grants(ctx context.Context) ([]api.Grant, error) {
	return all(ctx, tx, func(g *api.Grant) []any { return []any{&g.User, &g.Project, &g.Role} },
		"SELECT person, project, role FROM roles ORDER BY person, project")
}

// PutGrant replaces a user's role in a project.
func (tx Tx) PutGrant(ctx context.Context, g api.Grant) error {
	return tx.do(ctx, "INSERT INTO roles VALUES ($1, $2, $3) ON CONFLICT (person, project) DO UPDATE SET role = $3",
		g.User, g.Project, g.Role)
}

// DeleteGrant takes one away.
func (tx Tx) DeleteGrant(ctx context.Context, g api.Grant) error {
	return tx.change(ctx, "DELETE FROM roles WHERE person = $1 AND project = $2", g.User, g.Project)
}

// ForgetPerson signs a user out, and frees the name.
func (tx Tx) ForgetPerson(ctx context.Context, name string) error {
	if err := tx.change(ctx, "DELETE FROM people WHERE name = $1", name); err != nil {
		return err
	}
	return tx.do(ctx, "DELETE FROM sessions WHERE person = $1", name)
}

// BindName returns the account that first signed in under a name.
func (tx Tx) BindName(ctx context.Context, name, subject string) (string, error) {
	return one(ctx, tx, only[string],
		"INSERT INTO people VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET name = $1 RETURNING subject", name,
		subject)
}

// ForgetPeople signs all users out, and frees all names.
func (tx Tx) ForgetPeople(ctx context.Context) error {
	if err := tx.do(ctx, "DELETE FROM people"); err != nil {
		return err
	}
	return tx.do(ctx, "DELETE FROM sessions WHERE person <> ''")
}

// Session is someone who has signed in, with a Token's hash or else as a user.
type Session struct {
	Token  string   `json:"token,omitempty"`
	Name   string   `json:"name,omitempty"`
	Groups []string `json:"groups,omitempty"`
	// Folded is true where case tells no groups apart, and they are in lower case.
	Folded bool `json:"folded,omitempty"`
}

// AddSession also drops those that have expired.
func (tx Tx) AddSession(ctx context.Context, hash string, session Session, expires time.Time) error {
	if err := tx.do(ctx, "DELETE FROM sessions WHERE expires < $1", now()); err != nil {
		return err
	}
	return tx.do(ctx, "INSERT INTO sessions VALUES ($1, $2, $3, $4)", hash, session.Name, expires.UnixMilli(),
		document(&session))
}

// Session returns one that has not expired.
func (tx Tx) Session(ctx context.Context, hash string) (Session, error) {
	return one(ctx, tx, asJSON[Session], "SELECT data FROM sessions WHERE hash = $1 AND expires >= $2", hash, now())
}

// DeleteSession signs one out.
func (tx Tx) DeleteSession(ctx context.Context, hash string) error {
	return tx.do(ctx, "DELETE FROM sessions WHERE hash = $1", hash)
}
