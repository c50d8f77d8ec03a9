package database

import (
	"context"

	"github.com/ingot-ci/ingot/cache"
)

// Group identifies a concurrency group, which one job holds at a time.
type Group struct {
	Project, Name string
	// Fork is true for the groups of forks. A stranger must hold up no member, so those are apart.
	Fork bool
}

// GroupOf returns the group that a name stands for in a scope. Trusted and branch runs deploy to the
// same things, and so share their groups.
func GroupOf(project, scope, name string) Group {
	return Group{Project: project, Name: name, Fork: cache.Scope(scope) == cache.Fork}
}

// TakeTurn returns the newer run that has had a job's group. If there is none, it notes that the job's run has.
//
// A branch run gives way to a newer trusted one, but never the reverse, or anyone who may push a branch
// could keep a release from being deployed.
func (tx Tx) TakeTurn(ctx context.Context, j Job) (newer string, err error) {
	if cache.Scope(j.Scope) == cache.Branch {
		trusted, err := all(ctx, tx, only[string],
			"SELECT run FROM turns WHERE project = $1 AND scope = $2 AND grp = $3",
			j.Project, string(cache.Trusted), j.Group)
		if err != nil {
			return "", err
		}
		if len(trusted) > 0 && trusted[0] > j.Turn {
			return trusted[0], nil
		}
	}
	newest, err := one(ctx, tx, only[string], `INSERT INTO turns VALUES ($1, $2, $3, $4)
		ON CONFLICT (project, scope, grp) DO UPDATE SET run = CASE WHEN turns.run > $4 THEN turns.run ELSE $4 END
		RETURNING run`,
		j.Project, j.Scope, j.Group, j.Turn)
	if err != nil || newest == j.Turn {
		return "", err
	}
	return newest, nil
}
