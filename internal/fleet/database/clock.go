package database

import (
	"context"
	"errors"
	"time"

	"github.com/ingot-ci/ingot/internal/store/age"
)

// clock returns an SQL expression for the database's own time, in milliseconds. Leases go by that, as
// a replica whose clock is ahead would otherwise take all work from the others, and hold it after its death.
func (tx Tx) clock() string {
	if tx.db.postgres != nil {
		return "CAST(extract(epoch FROM statement_timestamp()) * 1000 AS BIGINT)"
	}
	return "CAST(unixepoch('subsec') * 1000 AS BIGINT)"
}

// Now returns the database's time, which is the same for all replicas.
func (tx Tx) Now(ctx context.Context) (time.Time, error) {
	milliseconds, err := one(ctx, tx, only[int64], "SELECT "+tx.clock())
	return time.UnixMilli(milliseconds).UTC(), err
}

// longestPause is more than any trigger or status is put off for.
const longestPause = 2 * time.Hour

// ShortenLeases mends the leases and pauses that end further ahead than any is given for.
// Only a clock that has since been set back can have made them, and they would hold up later runs until their date.
func (tx Tx) ShortenLeases(ctx context.Context, lease time.Duration) error {
	shorten := func(table, column string, longest time.Duration, condition string, args ...any) error {
		args = append([]any{lease.Milliseconds(), longest.Milliseconds()}, args...)
		return tx.do(ctx, "UPDATE "+table+" SET "+column+" = "+tx.clock()+" + $1"+
			" WHERE "+condition+" AND "+column+" > "+tx.clock()+" + $2", args...)
	}
	repositories, err := tx.Repositories(ctx)
	for _, r := range repositories {
		err = errors.Join(err, shorten("repositories", "due", r.Poll+2*lease+longestPause, "project = $3", r.Project))
	}
	return errors.Join(err,
		shorten("runs", "lease", 2*lease, "finished = 0"),
		shorten("queue", "lease", 2*lease, "lease > 0"),
		shorten("triggers", "due", 2*lease+longestPause, "due > 0"),
		shorten("couriers", "due", 2*lease+longestPause, "due > 0"),
	)
}

// Cutoff notes a replica's reading of its clock among those that are kept for a purpose.
// It returns the time before which things are older than the period, as far as all those readings agree.
func (db *DB) Cutoff(ctx context.Context, purpose string, now time.Time, period time.Duration) (time.Time, error) {
	name := "clock readings for " + purpose
	var cutoff time.Time
	err := db.Write(ctx, func(tx Tx) error {
		readings, err := one(ctx, tx, asJSON[age.Readings],
			"UPDATE settings SET value = value WHERE name = $1 RETURNING value", name)
		if errors.Is(err, ErrNotFound) {
			readings, err = tx.auditedReadings(ctx, period)
		}
		if err != nil {
			return err
		}
		cutoff = readings.Cutoff(now, period)
		readings = readings.Add(now.UTC(), period)
		return tx.do(ctx, "INSERT INTO settings VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2",
			name, document(&readings))
	})
	return cutoff, err
}

// auditedReadings returns the times of the audit log, which has seen the time pass before any readings were kept.
func (tx Tx) auditedReadings(ctx context.Context, period time.Duration) (age.Readings, error) {
	return all(ctx, tx, func(t *time.Time) []any { return []any{(*moment)(t)} },
		"SELECT min(time) FROM audit GROUP BY time / $1 ORDER BY min(id)", age.Spacing(period).Milliseconds())
}
