package database

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"
	sqlitecodes "modernc.org/sqlite/lib"
)

// postgresDiskFull is the SQLSTATE disk_full.
const postgresDiskFull = "53100"

// IsFull reports whether an error says that the database has no room to grow.
func IsFull(err error) bool {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() == sqlitecodes.SQLITE_FULL || failure.Code() == sqlitecodes.SQLITE_IOERR_SHMSIZE
	}
	failure, ok := errors.AsType[*pgconn.PgError](err)
	return ok && failure.Code == postgresDiskFull
}

// Checkpoint makes SQLite reuse its write-ahead log from the start, so that small changes need no more disk space. It
// does nothing for PostgreSQL.
func (db *DB) Checkpoint(ctx context.Context) error { return db.conn.Checkpoint(ctx) }
