package database

import "context"

// A run or a trigger gets a strike whenever a replica takes it, and loses all its strikes once that
// replica has lived through it. So they count the replicas in a row that have died with it in their hands.

// SuspectStrikes is the number of strikes from which a replica takes only one such run at a time.
const SuspectStrikes = 2

// AcquitRun clears a run's strikes.
func (tx Tx) AcquitRun(ctx context.Context, c Charge) error {
	return fenced(tx.change(ctx, "UPDATE runs SET strikes = 0 WHERE id = $1 AND fence = $2", c.Run, c.Fence))
}

// AcquitTrigger clears a trigger's strikes.
func (tx Tx) AcquitTrigger(ctx context.Context, t Trigger) error {
	return tx.do(ctx, "UPDATE triggers SET strikes = 0 WHERE project = $1 AND id = $2", t.Project, t.ID)
}
