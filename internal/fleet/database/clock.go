package database

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/database/sqldb"
	"github.com/ingot-ci/ingot/internal/store/age"
)

// Leases go by the database's clock. A replica whose own clock is ahead would otherwise take all work from the others,
// and still hold that work long after its death.

// nowMillis returns this replica's time as it is stored. No lease goes by it.
func nowMillis() int64 { return time.Now().UnixMilli() }

// Now returns the database's time, which is the same for all replicas.
func (t Tx) Now(ctx context.Context) (time.Time, error) {
	milliseconds, err := sqldb.One(ctx, t.tx, sqldb.Scalar[int64], "SELECT "+t.tx.Clock())
	return time.UnixMilli(milliseconds).UTC(), err
}

// longestPause is longer than any trigger or commit status is ever postponed for.
const longestPause = 2 * time.Hour

// ShortenLeases brings back the leases and pauses that end further ahead than any is given for. Only a clock that has
// since been set back can have made them, and they would hold up later runs until their date.
// A failure in one table does not keep the others from being mended.
func (db *DB) ShortenLeases(ctx context.Context, lease time.Duration) error {
	shorten := func(table, column string, longest time.Duration, condition string, args ...any) error {
		query := fmt.Sprintf("UPDATE %[1]s SET %[2]s = %[3]s + $1 WHERE %[4]s AND %[2]s > %[3]s + $2",
			table, column, db.tx.Clock(), condition)
		return db.tx.Exec(ctx, query, append([]any{lease.Milliseconds(), longest.Milliseconds()}, args...)...)
	}
	longestLease := 2 * lease

	repositories, err := db.Repositories().List(ctx)
	for _, repository := range repositories {
		longest := repository.Poll + longestLease + longestPause
		err = errors.Join(err, shorten("repositories", "due", longest, "project = $3", repository.Project))
	}
	return errors.Join(err,
		shorten("runs", "lease", longestLease, "finished = 0"),
		shorten("queue", "lease", longestLease, "lease > 0"),
		shorten("triggers", "due", longestLease+longestPause, "due > 0"),
		shorten("couriers", "due", longestLease+longestPause, "due > 0"),
	)
}

// Cutoff adds a replica's reading of its clock to the readings that are kept for a purpose. It returns the time before
// which things are older than the period, as far as all those readings agree.
func (db *DB) Cutoff(ctx context.Context, purpose string, now time.Time, period time.Duration) (time.Time, error) {
	name := "clock readings for " + purpose
	var cutoff time.Time
	err := db.conn.Write(ctx, func(tx sqldb.Tx) error {
		const lock = "UPDATE settings SET value = value WHERE name = $1 RETURNING value"
		readings, err := sqldb.One(ctx, tx, sqldb.Document[age.Readings], lock, name)
		if errors.Is(err, ErrNotFound) {
			readings, err = AuditLog{tx}.clockReadings(ctx, period)
		}
		if err != nil {
			return err
		}

		cutoff = readings.Cutoff(now, period)
		readings = readings.Add(now.UTC(), period)
		return tx.Exec(ctx, putSetting, name, sqldb.JSON(&readings))
	})
	return cutoff, err
}

// dueRows describes a table of work in which the column "due" says when a replica may next take each row.
type dueRows struct {
	table string
	// key holds the columns of the primary key.
	key string
	// condition narrows the rows that may be taken. It calls the row in question "own".
	condition string
	// alsoSet holds further assignments for a row that is taken, each after a comma.
	alsoSet string
	// returning holds the columns of the result.
	returning string
}

// takeDue leases up to 16 rows that are due, by making them due again when the lease ends.
func takeDue[T any](
	ctx context.Context, tx sqldb.Tx, rows dueRows, columns sqldb.Columns[T], lease time.Duration,
) ([]T, error) {
	due := fmt.Sprintf("SELECT %s FROM %s AS own WHERE due <= %s AND %s LIMIT 16",
		rows.key, rows.table, tx.Clock(), rows.condition)

	// Most often no row is due, and finding that out by reading is cheaper.
	found, err := sqldb.All(ctx, tx, sqldb.Scalar[int], "SELECT 1 FROM ("+due+") AS found")
	if err != nil || len(found) == 0 {
		return nil, err
	}

	take := fmt.Sprintf("UPDATE %s SET due = %s + $1%s WHERE (%s) IN (%s) RETURNING %s",
		rows.table, tx.Clock(), rows.alsoSet, rows.key, due+tx.SkipLocked(), rows.returning)
	return sqldb.All(ctx, tx, columns, take, lease.Milliseconds())
}
