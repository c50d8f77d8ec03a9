package database

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/job"
)

// ErrFenced is the error for a holder whose lease has passed to another.
var ErrFenced = errors.New("its lease has ended")

// AddRun returns the run with the plan's nonce, which is the new one unless that was sent before.
// The run may have ended already, though not as passed, which takes jobs.
func (tx Tx) AddRun(ctx context.Context, run api.Run, plan Plan, secrets []byte) (id string, err error) {
	tx.notify(RunsTopic)
	plan.Secrets = nil
	var finished int64
	if !run.Finished.IsZero() && run.Status != job.Passed {
		finished = run.Finished.UnixMilli()
	}
	added, err := tx.exec(ctx,
		`INSERT INTO runs (id, project, nonce, data, submission, secrets, held, series, ref, event, finished)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT DO NOTHING`,
		run.ID, run.Project, plan.Nonce, document(&run), document(&plan), secrets, run.Held, plan.Series,
		facet(refOf(run)), facet(run.Event), finished)
	switch {
	case err != nil:
		return "", err
	case !added:
		return tx.RunWith(ctx, run.Project, plan.Nonce)
	case finished != 0:
		err = tx.list(ctx, run)
	}
	return run.ID, err
}

// Run returns one.
func (tx Tx) Run(ctx context.Context, id string) (api.Run, error) {
	return one(ctx, tx, asJSON[api.Run], "SELECT data FROM runs WHERE id = $1", id)
}

// Unfinished counts the runs of a project that have not ended.
func (tx Tx) Unfinished(ctx context.Context, project string) (int, error) {
	return one(ctx, tx, only[int], "SELECT count(*) FROM runs WHERE finished = 0 AND project = $1 AND NOT held",
		project)
}

// Dossier is all that a run starts from.
type Dossier struct {
	Run  api.Run
	Plan Plan
	// Secrets is sealed. Images holds what tags stood for when the run began, or is nil.
	Secrets []byte
	Images  map[string]digest.Digest
}

// Dossier returns a run's.
func (tx Tx) Dossier(ctx context.Context, id string) (Dossier, error) {
	return one(ctx, tx, func(d *Dossier) []any {
		return []any{document(&d.Run), document(&d.Plan), &d.Secrets, document(&d.Images)}
	},
		"SELECT data, submission, secrets, images FROM runs WHERE id = $1", id)
}

// Charge is a replica's lease on a run. Whoever takes the run over gets a higher Fence.
type Charge struct {
	Run   string
	Fence int64
	// Strikes counts the replicas in a row that have died in charge of the run.
	Strikes int
}

// TakeRuns leases the runs that no replica is in charge of. Among them is at most one with
// SuspectStrikes or more, and none unless withSuspect is true.
func (tx Tx) TakeRuns(ctx context.Context, lease time.Duration, limit int, withSuspect bool) ([]Charge, error) {
	free := "SELECT id FROM runs WHERE finished = 0 AND lease < " + tx.clock() + " AND (canceled OR NOT held)"
	suspect := free + " AND strikes >= $3 ORDER BY strikes, id LIMIT 1"
	taken := free + " AND (strikes < $3 OR $4 AND id = (" + suspect + ")) ORDER BY id LIMIT $2" + tx.skipLocked()
	return all(ctx, tx, func(c *Charge) []any { return []any{&c.Run, &c.Fence, &c.Strikes} },
		"UPDATE runs SET fence = fence + 1, strikes = strikes + 1, lease = "+tx.clock()+" + $1"+
			" WHERE id IN ("+taken+") RETURNING id, fence, strikes - 1",
		lease.Milliseconds(), limit, SuspectStrikes, withSuspect)
}

// FreeRuns ends all leases on runs, for a server that knows itself to be the only one.
func (tx Tx) FreeRuns(ctx context.Context) error {
	return tx.do(ctx, "UPDATE runs SET lease = 0 WHERE finished = 0")
}

func fenced(err error) error {
	if errors.Is(err, ErrNotFound) {
		return ErrFenced
	}
	return err
}

// Renew extends a charge, or with no time gives it up.
func (tx Tx) Renew(ctx context.Context, c Charge, lease time.Duration) error {
	return fenced(tx.change(ctx, "UPDATE runs SET lease = "+tx.clock()+" + $3 WHERE id = $1 AND fence = $2",
		c.Run, c.Fence, lease.Milliseconds()-1))
}

// Check fails unless a charge still holds.
func (tx Tx) Check(ctx context.Context, c Charge) error {
	return fenced(tx.change(ctx, "UPDATE runs SET fence = fence WHERE id = $1 AND fence = $2", c.Run, c.Fence))
}

// PinImages keeps a run's tags from moving when another replica takes it over.
func (tx Tx) PinImages(ctx context.Context, c Charge, images map[string]digest.Digest) error {
	return fenced(tx.change(ctx, "UPDATE runs SET images = $3 WHERE id = $1 AND fence = $2", c.Run, c.Fence,
		document(&images)))
}

// CancelRun asks the replica in charge to stop it.
func (tx Tx) CancelRun(ctx context.Context, id string) error {
	tx.notify(JobsTopic(id))
	return tx.do(ctx, "UPDATE runs SET canceled = TRUE WHERE id = $1 AND finished = 0", id)
}

// IsCanceled reports whether CancelRun has been called.
func (tx Tx) IsCanceled(ctx context.Context, id string) (bool, error) {
	return one(ctx, tx, only[bool], "SELECT canceled FROM runs WHERE id = $1", id)
}

// FinishRun ends a run. The secrets that came with it stay only where it may be rerun.
func (tx Tx) FinishRun(ctx context.Context, c Charge, run api.Run, keepSecrets bool) error {
	tx.notify(EventsTopic(run.ID))
	// Jobs are left only where the run could not go on. Their agents find the lease gone.
	if err := tx.do(ctx, "UPDATE queue SET state = 'taken', lease = 0 WHERE run = $1 AND state <> 'taken'", run.ID); err != nil {
		return err
	}
	if err := tx.change(ctx, "UPDATE runs SET data = $3, finished = $4, secrets = CASE WHEN $5 THEN secrets END WHERE id = $1 AND fence = $2 AND finished = 0",
		c.Run, c.Fence, document(&run), run.Finished.UnixMilli(), keepSecrets); err != nil {
		return fenced(err)
	}
	return cmp.Or(tx.list(ctx, run), tx.tally(ctx, run))
}

// ExpireRuns deletes some runs that ended before a time, and reports whether there were any.
func (tx Tx) ExpireRuns(ctx context.Context, before time.Time) (bool, error) {
	expired := "SELECT id FROM runs WHERE finished > 0 AND finished < $1" +
		" AND id NOT IN (SELECT run FROM deployments WHERE kept) LIMIT 20" + tx.skipLocked()
	runs, err := all(ctx, tx, func(d *Dossier) []any { return []any{document(&d.Run), document(&d.Plan)} },
		"DELETE FROM runs WHERE id IN ("+expired+") RETURNING data, submission", before.UnixMilli())
	slices.SortFunc(runs, func(a, b Dossier) int { return cmp.Compare(a.Run.ID, b.Run.ID) })
	for _, deleted := range runs {
		err = errors.Join(err,
			tx.do(ctx, "DELETE FROM events WHERE run = $1", deleted.Run.ID),
			tx.do(ctx, "DELETE FROM jobs WHERE run = $1", deleted.Run.ID),
			tx.unlist(ctx, deleted.Run),
			tx.noteExpiry(ctx, &deleted))
	}
	if err == nil && len(runs) == 0 {
		err = tx.expireDays(ctx, before)
	}
	return len(runs) > 0, err
}

// OldestRun returns when the oldest run that has not ended began, or else the time given.
func (tx Tx) OldestRun(ctx context.Context, otherwise time.Time) (time.Time, error) {
	run, err := one(ctx, tx, asJSON[api.Run], "SELECT data FROM runs WHERE finished = 0 ORDER BY id LIMIT 1")
	if errors.Is(err, ErrNotFound) {
		return otherwise, nil
	}
	return run.Started, err
}

// RunWith returns the run that has a nonce.
func (tx Tx) RunWith(ctx context.Context, project, nonce string) (string, error) {
	return one(ctx, tx, only[string], "SELECT id FROM runs WHERE project = $1 AND nonce = $2", project, nonce)
}

// Series returns the runs of one that have neither ended nor been cancelled.
func (tx Tx) Series(ctx context.Context, project, series string) ([]string, error) {
	return all(ctx, tx, only[string],
		"SELECT id FROM runs WHERE finished = 0 AND project = $1 AND series = $2 AND NOT canceled ORDER BY id", project,
		series)
}

// PutPlan replaces a run's.
func (tx Tx) PutPlan(ctx context.Context, c Charge, plan Plan) error {
	return fenced(tx.change(ctx, "UPDATE runs SET submission = $3 WHERE id = $1 AND fence = $2", c.Run, c.Fence,
		document(&plan)))
}

// HeldRuns returns those that wait for a member's approval.
func (tx Tx) HeldRuns(ctx context.Context) ([]api.Run, error) {
	return all(ctx, tx, asJSON[api.Run],
		"SELECT data FROM runs WHERE finished = 0 AND held AND NOT canceled ORDER BY id")
}

// EndHold replaces a run that is held. It is cancelled if the new one is still held.
func (tx Tx) EndHold(ctx context.Context, run api.Run) error {
	tx.notify(RunsTopic)
	tx.notify(EventsTopic(run.ID))
	return tx.change(ctx, "UPDATE runs SET data = $2, held = $3, canceled = $3 WHERE id = $1 AND finished = 0 AND held AND NOT canceled", run.ID, document(&run), run.Held)
}
