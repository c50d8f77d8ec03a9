package rundb

import (
	"context"
	"errors"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/database/sqldb"
	"github.com/ingot-ci/ingot/internal/fleet/database/topic"
)

// Groups stores the newest run that has entered each concurrency group, and the groups that the server itself holds.
//
// An agent's job holds its group by being leased. The server holds a group for work of its own, such as moving a tag,
// with a leased row in the queue too, so the same unique indexes exclude both kinds of holder from each other. That row
// has no agent and no expiry. It lasts until the run's coordinator deletes it, or a coordinator that takes over deletes
// it.
type Groups struct{ tx sqldb.Tx }

// NewGroups returns the store of concurrency groups.
func NewGroups(tx sqldb.Tx) Groups { return Groups{tx} }

// Enter records that a job's run has entered the job's concurrency group. If a newer run has already entered the group,
// Enter returns that run.
//
// A branch run gives way to a newer trusted run, but never the reverse. Otherwise anyone who may push a branch could
// keep a release from being deployed.
func (s Groups) Enter(ctx context.Context, queued record.QueuedJob) (newer string, err error) {
	if cache.Scope(queued.Scope) == cache.Branch {
		const query = "SELECT run FROM turns WHERE project = $1 AND scope = $2 AND grp = $3"
		trusted, err := sqldb.One(ctx, s.tx, sqldb.Scalar[string], query,
			queued.Project, string(cache.Trusted), queued.Group)
		if err != nil && !errors.Is(err, sqldb.ErrNotFound) {
			return "", err
		}
		if trusted > queued.GroupOrder {
			return trusted, nil
		}
	}

	const enter = `INSERT INTO turns VALUES ($1, $2, $3, $4)
		ON CONFLICT (project, scope, grp) DO UPDATE SET run = CASE WHEN turns.run > $4 THEN turns.run ELSE $4 END
		RETURNING run`
	newest, err := sqldb.One(ctx, s.tx, sqldb.Scalar[string], enter,
		queued.Project, queued.Scope, queued.Group, queued.GroupOrder)
	if err != nil || newest == queued.GroupOrder {
		return "", err
	}
	return newest, nil
}

// serverHolder returns the value that replaces the run's ID in a row that the server holds, so that no query for the
// run's own jobs finds the row.
func serverHolder(run string) string { return "server for " + run }

// Hold takes a group for the server, under the holder's ID, unless a job holds the group. If a newer run has already
// entered the group, Hold takes nothing and returns that run. It needs a transaction.
func (s Groups) Hold(
	ctx context.Context, lease record.RunLease, holder record.QueuedJob,
) (held bool, newer string, err error) {
	// Rows are locked in the same order as when an agent gets a job or a run cancels one, which avoids a deadlock.
	const insert = `INSERT INTO queue
		(id, run, name, project, scope, grp, turn, fence, joint, queued, state, needs, warm, effects, afresh, steps)
		VALUES ($1, $2, $1, $3, $4, $5, $6, $7, $8, $9, 'leased', '', '', TRUE, FALSE, 0)
		ON CONFLICT DO NOTHING`
	isJoint := cache.Scope(holder.Scope) != cache.Fork
	held, err = s.tx.ExecAffected(ctx, insert, holder.ID, serverHolder(lease.Run), holder.Project, holder.Scope,
		holder.Group, holder.GroupOrder, lease.Fence, isJoint, sqldb.LocalMillis())
	if err != nil || !held {
		return false, "", err
	}

	newer, err = s.Enter(ctx, holder)
	if err != nil {
		return false, "", err
	}
	if newer != "" {
		return false, newer, s.Release(ctx, holder)
	}
	return true, "", RunLeases(s).Check(ctx, lease)
}

// Release undoes Hold. It needs a transaction.
func (s Groups) Release(ctx context.Context, holder record.QueuedJob) error {
	s.tx.Notify(topic.Queue)
	return s.tx.Exec(ctx, "DELETE FROM queue WHERE id = $1", holder.ID)
}

// ReleaseEarlier frees the groups that were held under a run's earlier leases. It needs a transaction.
func (s Groups) ReleaseEarlier(ctx context.Context, lease record.RunLease) error {
	s.tx.Notify(topic.Queue)
	return s.tx.Exec(ctx, "DELETE FROM queue WHERE run = $1 AND fence < $2", serverHolder(lease.Run), lease.Fence)
}
