package repodb

import (
	"context"
	"fmt"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/database/sqldb"
)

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
