package database

import (
	"context"

	"github.com/ingot-ci/ingot/cache/history"
)

const lastIDSetting = "last id"

// NextID returns an ID for a run or a deployment of a project, which sorts after all that were given out before.
// Everything that tells newer from older compares these IDs, so they are a counter that only skips ahead to the clock.
func (db *DB) NextID(ctx context.Context, project string) (string, error) {
	var id string
	err := db.Write(ctx, func(tx Tx) error {
		last, err := one(ctx, tx, only[[]byte],
			"INSERT INTO settings VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET name = $1 RETURNING value",
			lastIDSetting, []byte("0"))
		if err != nil {
			return err
		}
		// Earlier releases have taken their IDs from the clock alone.
		taken, err := all(ctx, tx, only[string], `SELECT coalesce(max(id), '') FROM runs
			UNION ALL SELECT coalesce(max(id), '') FROM deployments
			UNION ALL SELECT coalesce(max(run), '') FROM turns WHERE project = $1`, project)
		if err != nil {
			return err
		}
		now, err := tx.Now(ctx)
		if err != nil {
			return err
		}
		id = history.NewIDAfter(now, append(taken, string(last))...)
		return tx.PutSetting(ctx, lastIDSetting, []byte(id))
	})
	return id, err
}
