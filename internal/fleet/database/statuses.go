package database

import (
	"context"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fleet/forge"
)

// StatusesTopic is that of the commit statuses that are to be sent.
const StatusesTopic Topic = "statuses"

// Status is the latest for a commit and a context. Only that is ever sent, however long the forge was away.
type Status struct {
	forge.Status
	Project, place string
	version        int64
}

// PutStatus keeps an older run from writing over a newer one's. Where one commit has runs of several refs, a higher standing goes first.
func (tx Tx) PutStatus(ctx context.Context, project, run string, standing int, status forge.Status) error {
	tx.notify(StatusesTopic)
	return tx.do(ctx,
		`INSERT INTO statuses VALUES ($1, $2, $3, $4, $5, 0, $6, FALSE, FALSE, $7) ON CONFLICT (project, place)
		DO UPDATE SET run = $3, ref = $4, standing = $5, version = statuses.version + 1, written = $6, sent = FALSE, data = $7
		WHERE CASE WHEN statuses.ref = $4 OR statuses.standing = $5 THEN statuses.run <= $3 ELSE statuses.standing < $5 END`,
		project, digest.FromString(status.Commit+" "+status.Context).Encoded(), run,
		digest.FromString(status.Ref).Encoded(), standing, now(), document(&status))
}

// Courier is a lease on sending a project's statuses. One replica does that at a time, so none overtakes another.
type Courier struct {
	Project  string
	Failures int
}

// TakeCouriers leases those that have something to send.
func (tx Tx) TakeCouriers(ctx context.Context, lease time.Duration) ([]Courier, error) {
	return take(ctx, tx, func(c *Courier) []any { return []any{&c.Project, &c.Failures} },
		"couriers", "project", "EXISTS (SELECT 1 FROM statuses WHERE project = own.project AND NOT sent)", "",
		"project, failures", lease)
}

// RestCourier renews a lease, or gives it up until after a pause.
func (tx Tx) RestCourier(ctx context.Context, c Courier, pause time.Duration) error {
	return tx.do(ctx, "UPDATE couriers SET due = "+tx.clock()+" + $2, failures = $3 WHERE project = $1",
		c.Project, pause.Milliseconds(), c.Failures)
}

// NextStatus returns the one that has waited longest.
func (tx Tx) NextStatus(ctx context.Context, project string) (Status, error) {
	return one(ctx, tx, func(s *Status) []any { return []any{&s.Project, &s.place, &s.version, document(&s.Status)} },
		"SELECT project, place, version, data FROM statuses WHERE project = $1 AND NOT sent ORDER BY written LIMIT 1",
		project)
}

// MarkSent leaves one that has changed meanwhile to be sent again. One that was refused is, once the repository is connected anew.
func (tx Tx) MarkSent(ctx context.Context, s Status, refused bool) error {
	return tx.do(ctx, "UPDATE statuses SET sent = (version = $3), refused = $4 WHERE project = $1 AND place = $2",
		s.Project, s.place, s.version, refused)
}

// Demote puts one that could not be sent behind the others.
func (tx Tx) Demote(ctx context.Context, s Status) error {
	return tx.do(ctx, "UPDATE statuses SET written = $3 WHERE project = $1 AND place = $2", s.Project, s.place, now())
}

// ExpireStatuses drops those that were last written before a time.
func (tx Tx) ExpireStatuses(ctx context.Context, before time.Time) error {
	return tx.do(ctx, "DELETE FROM statuses WHERE written < $1", before.UnixMilli())
}
