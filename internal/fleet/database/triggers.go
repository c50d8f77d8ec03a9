package database

import (
	"context"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/forge"
)

// TriggersTopic is that of the triggers that are to be handled.
const TriggersTopic Topic = "triggers"

// Cause is what may start a run. Without a Ref or a Schedule, it only has the default branch's schedules read.
type Cause struct {
	forge.Event
	Schedule string `json:"schedule,omitempty"`
}

// Trigger is a Cause in a project's queue. Its row stays once it is handled, so that the same ID starts nothing again.
type Trigger struct {
	Project, ID string
	Received    time.Time
	Attempts    int
	// Strikes counts the replicas in a row that have died while they handled it.
	Strikes int
	Cause
}

// AddTrigger is false for one that is known.
func (tx Tx) AddTrigger(ctx context.Context, project, id string, cause Cause) (bool, error) {
	tx.notify(TriggersTopic)
	// Of those that come within a millisecond, the first is handled first.
	return tx.exec(ctx, `INSERT INTO triggers (project, id, received, due, attempts, data)
		SELECT CAST($1 AS TEXT), CAST($2 AS TEXT), CASE WHEN max(received) >= $3 THEN max(received) + 1 ELSE $3 END, 1, 0, $4
		FROM triggers WHERE project = $1 AND due > 0 ON CONFLICT DO NOTHING`, project, id, now(), document(&cause))
}

// OpenTriggers counts those of a project that are to be handled, and whose ID has a prefix.
func (tx Tx) OpenTriggers(ctx context.Context, project, prefix string) (int, error) {
	return one(ctx, tx, only[int], "SELECT count(*) FROM triggers WHERE project = $1 AND due > 0 AND id LIKE $2",
		project, prefix+"%")
}

// TakeTriggers leases the oldest of each project, so that they start runs in the order in which they came.
func (tx Tx) TakeTriggers(ctx context.Context, lease time.Duration) ([]Trigger, error) {
	return take(ctx, tx, func(t *Trigger) []any {
		return []any{&t.Project, &t.ID, (*moment)(&t.Received), &t.Attempts, &t.Strikes, document(&t.Cause)}
	},
		"triggers", "project, id", `due > 0 AND NOT EXISTS (
			SELECT 1 FROM triggers WHERE project = own.project AND due > 0 AND (received < own.received OR received = own.received AND id < own.id))`,
		", attempts = attempts + 1, strikes = strikes + 1", "project, id, received, attempts, strikes - 1, data", lease)
}

// PostponeTrigger renews a lease, or gives it up until after a pause.
func (tx Tx) PostponeTrigger(ctx context.Context, t Trigger, pause time.Duration) error {
	return fenced(tx.change(ctx, "UPDATE triggers SET due = "+tx.clock()+
		" + $4 WHERE project = $1 AND id = $2 AND attempts = $3 AND due > 0",
		t.Project, t.ID, t.Attempts, pause.Milliseconds()))
}

// CloseTrigger marks one as handled.
func (tx Tx) CloseTrigger(ctx context.Context, t Trigger) error {
	tx.notify(TriggersTopic)
	return tx.do(ctx, "UPDATE triggers SET due = 0, data = $3 WHERE project = $1 AND id = $2", t.Project, t.ID,
		[]byte("{}"))
}

// ExpireTriggers forgets the deliveries from before a time.
func (tx Tx) ExpireTriggers(ctx context.Context, before time.Time) error {
	return tx.do(ctx, "DELETE FROM triggers WHERE due = 0 AND received < $1", before.UnixMilli())
}
