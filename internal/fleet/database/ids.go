package database

import (
	"context"

	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/internal/fleet/database/sqldb"
)

const lastIDSetting = "last id"

// NextID returns an ID for a run or a deployment of a project, which sorts after all that were given out before. These
// IDs decide which of two runs is newer, so they come from a counter that never goes back, and that jumps forward to
// the current time when it is behind.
func (db *DB) NextID(ctx context.Context, project string) (string, error) {
	var id string
	err := db.Write(ctx, func(t Tx) error {
		const lock = "INSERT INTO settings VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET name = $1 RETURNING value"
		last, err := sqldb.One(ctx, t.tx, sqldb.Scalar[[]byte], lock, lastIDSetting, []byte("0"))
		if err != nil {
			return err
		}

		// Earlier releases took their IDs from the clock alone, so the setting may be behind the IDs in use.
		const highest = `SELECT coalesce(max(id), '') FROM runs
			UNION ALL SELECT coalesce(max(id), '') FROM deployments
			UNION ALL SELECT coalesce(max(run), '') FROM turns WHERE project = $1`
		used, err := sqldb.All(ctx, t.tx, sqldb.Scalar[string], highest, project)
		if err != nil {
			return err
		}
		now, err := t.Now(ctx)
		if err != nil {
			return err
		}

		id = history.NewIDAfter(now, append(used, string(last))...)
		return t.Settings().Put(ctx, lastIDSetting, []byte(id))
	})
	return id, err
}
