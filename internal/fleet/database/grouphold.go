package database

import (
	"context"

	"github.com/ingot-ci/ingot/cache"
)

// A server holds a concurrency group for work of its own, such as moving a tag, with a row in the queue. So the
// same indexes keep it apart from the jobs that agents hold. The row has no agent and no lease, and lasts until
// it is deleted by the run's coordinator, or by the one that takes over.

// holderOf returns what stands for the run in such a row. No query for the run's own jobs finds it.
func holderOf(run string) string { return "server for " + run }

// HoldGroup takes the group of a job, under the job's ID, unless another has it. If a newer run has had
// the group, it takes nothing and returns that run. It must be called in a transaction.
func (tx Tx) HoldGroup(ctx context.Context, c Charge, j Job) (held bool, newer string, err error) {
	// Rows are locked in the same order as when an agent gets a job or a run cancels one, which avoids a deadlock.
	held, err = tx.exec(ctx, `INSERT INTO queue
		(id, run, name, project, scope, grp, turn, fence, joint, queued, state, needs, warm, effects, afresh, steps)
		VALUES ($1, $2, $1, $3, $4, $5, $6, $7, $8, $9, 'leased', '', '', TRUE, FALSE, 0)
		ON CONFLICT DO NOTHING`,
		j.ID, holderOf(c.Run), j.Project, j.Scope, j.Group, j.Turn, c.Fence, cache.Scope(j.Scope) != cache.Fork, now())
	if err != nil || !held {
		return false, "", err
	}
	newer, err = tx.TakeTurn(ctx, j)
	if err != nil {
		return false, "", err
	}
	if newer != "" {
		return false, newer, tx.ReleaseGroup(ctx, j)
	}
	return true, "", tx.Check(ctx, c)
}

// ReleaseGroup undoes HoldGroup. It must be called in a transaction.
func (tx Tx) ReleaseGroup(ctx context.Context, j Job) error {
	tx.notify(QueueTopic)
	return tx.do(ctx, "DELETE FROM queue WHERE id = $1", j.ID)
}

// ReleaseEarlierGroups frees the groups that were held for a run before this charge.
// It must be called in a transaction.
func (tx Tx) ReleaseEarlierGroups(ctx context.Context, c Charge) error {
	tx.notify(QueueTopic)
	return tx.do(ctx, "DELETE FROM queue WHERE run = $1 AND fence < $2", holderOf(c.Run), c.Fence)
}
