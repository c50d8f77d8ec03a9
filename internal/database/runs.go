package database

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/api"
)

// ErrFenced is the error for a holder whose lease has passed to another.
var ErrFenced = errors.New("its lease has ended")

// AddRun returns the run with the plan's nonce, which is the new one unless that was sent before.
func (tx Tx) AddRun(ctx context.Context, run api.Run, plan Plan, secrets []byte) (id string, err error) {
	tx.notify(RunsTopic)
	plan.Secrets = nil
	if err := tx.do(ctx, "INSERT INTO runs (id, project, nonce, data, submission, secrets, held, series) VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING",
		run.ID, run.Project, plan.Nonce, document(&run), document(&plan), secrets, run.Held, plan.Series); err != nil {
		return "", err
	}
	return one(ctx, tx, only[string], "SELECT id FROM runs WHERE project = $1 AND nonce = $2", run.Project, plan.Nonce)
}

// Run returns one.
func (tx Tx) Run(ctx context.Context, id string) (api.Run, error) {
	return one(ctx, tx, asJSON[api.Run], "SELECT data FROM runs WHERE id = $1", id)
}

// Runs returns the latest of a project, or else of all.
func (tx Tx) Runs(ctx context.Context, project string) ([]api.Run, error) {
	if project == "" {
		return all(ctx, tx, asJSON[api.Run], "SELECT data FROM runs ORDER BY id DESC LIMIT 100")
	}
	return all(ctx, tx, asJSON[api.Run], "SELECT data FROM runs WHERE project = $1 ORDER BY id DESC LIMIT 100", project)
}

// Unfinished counts the runs of a project that have not ended.
func (tx Tx) Unfinished(ctx context.Context, project string) (int, error) {
	return one(ctx, tx, only[int], "SELECT count(*) FROM runs WHERE finished = 0 AND project = $1 AND NOT held", project)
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
}

// TakeRuns leases the runs that no replica is in charge of.
func (tx Tx) TakeRuns(ctx context.Context, lease time.Duration, limit int) ([]Charge, error) {
	return all(ctx, tx, func(c *Charge) []any { return []any{&c.Run, &c.Fence} },
		"UPDATE runs SET fence = fence + 1, lease = $1 WHERE id IN (SELECT id FROM runs WHERE finished = 0 AND lease < $2 AND (canceled OR NOT held) ORDER BY id LIMIT $3"+tx.skipLocked()+") RETURNING id, fence",
		after(lease), now(), limit)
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
	return fenced(tx.change(ctx, "UPDATE runs SET lease = $3 WHERE id = $1 AND fence = $2", c.Run, c.Fence, after(lease)-1))
}

// Check fails unless a charge still holds.
func (tx Tx) Check(ctx context.Context, c Charge) error {
	return fenced(tx.change(ctx, "UPDATE runs SET fence = fence WHERE id = $1 AND fence = $2", c.Run, c.Fence))
}

// PinImages keeps a run's tags from moving when another replica takes it over.
func (tx Tx) PinImages(ctx context.Context, c Charge, images map[string]digest.Digest) error {
	return fenced(tx.change(ctx, "UPDATE runs SET images = $3 WHERE id = $1 AND fence = $2", c.Run, c.Fence, document(&images)))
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
	return fenced(tx.change(ctx, "UPDATE runs SET data = $3, finished = $4, secrets = CASE WHEN $5 THEN secrets END WHERE id = $1 AND fence = $2",
		c.Run, c.Fence, document(&run), run.Finished.UnixMilli(), keepSecrets))
}

// Append adds events to a run. Its row orders the writers, so no reader sees a gap. A Fence of 0 is not checked.
func (tx Tx) Append(ctx context.Context, c Charge, events ...api.Event) error {
	tx.notify(EventsTopic(c.Run))
	for i := range events {
		events[i].Time = time.Now().UTC()
	}
	data, err := json.Marshal(events)
	if err != nil {
		return err
	}
	seq, err := one(ctx, tx, only[int64], "UPDATE runs SET events = events + 1 WHERE id = $1 AND (fence = $2 OR $2 = 0) AND finished = 0 RETURNING events", c.Run, c.Fence)
	if err != nil {
		return fenced(err)
	}
	return tx.do(ctx, "INSERT INTO events VALUES ($1, $2, $3)", c.Run, seq, s2.Encode(nil, data))
}

// Events returns some of those after a cursor, and the cursor after them.
func (tx Tx) Events(ctx context.Context, run string, cursor int64) (events []api.Event, next int64, err error) {
	const enough = 4 << 20
	rows, err := tx.executor.QueryContext(tx.patient(ctx), "SELECT seq, data FROM events WHERE run = $1 AND seq > $2 ORDER BY seq LIMIT 64", run, cursor)
	if err != nil {
		return nil, cursor, err
	}
	defer rows.Close()
	for size := 0; size < enough && rows.Next(); {
		var data []byte
		var batch []api.Event
		if err = rows.Scan(&cursor, &data); err == nil {
			data, err = s2.Decode(nil, data)
		}
		if err == nil {
			err = json.Unmarshal(data, &batch)
		}
		if err != nil {
			return nil, cursor, err
		}
		events, size = append(events, batch...), size+len(data)
	}
	return events, cursor, rows.Err()
}

// EndJob records how a job ended, unless that is known already.
func (tx Tx) EndJob(ctx context.Context, c Charge, end api.Completion) error {
	name := end.Outcome.Name
	if err := tx.do(ctx, "UPDATE queue SET state = 'taken' WHERE run = $1 AND name = $2", c.Run, name); err != nil {
		return err
	}
	added, err := tx.exec(ctx, "INSERT INTO jobs VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", c.Run, name, document(&end))
	if err != nil || !added {
		return err
	}
	return tx.Append(ctx, c, api.Event{Kind: api.JobEnded, Job: name, Outcome: &end.Outcome})
}

// EndedJobs returns what EndJob has recorded.
func (tx Tx) EndedJobs(ctx context.Context, run string) ([]api.Completion, error) {
	return all(ctx, tx, asJSON[api.Completion], "SELECT data FROM jobs WHERE run = $1 ORDER BY name", run)
}

// ExpireRuns deletes some runs that ended before a time, and reports whether there were any.
func (tx Tx) ExpireRuns(ctx context.Context, before time.Time) (bool, error) {
	ids, err := all(ctx, tx, only[string], "DELETE FROM runs WHERE id IN (SELECT id FROM runs WHERE finished > 0 AND finished < $1 AND id NOT IN (SELECT run FROM deployments WHERE kept) LIMIT 20"+tx.skipLocked()+") RETURNING id", before.UnixMilli())
	for _, id := range ids {
		err = errors.Join(err, tx.do(ctx, "DELETE FROM events WHERE run = $1", id), tx.do(ctx, "DELETE FROM jobs WHERE run = $1", id))
	}
	return len(ids) > 0, err
}

// OldestRun returns when the oldest run that has not ended began, or else the time given.
func (tx Tx) OldestRun(ctx context.Context, otherwise time.Time) (time.Time, error) {
	run, err := one(ctx, tx, asJSON[api.Run], "SELECT data FROM runs WHERE finished = 0 ORDER BY id LIMIT 1")
	if errors.Is(err, ErrNotFound) {
		return otherwise, nil
	}
	return run.Started, err
}
