// Package database keeps a server's state in SQLite or PostgreSQL.
//
// The server's SQL is arranged as one store for each subject, such as Runs, Queue and Agents. A store
// is a small value that a part of the server can be handed alone. A store of the DB runs each statement by itself,
// and a store of a Tx runs its statements in that transaction:
//
//	run, err := db.Runs().Get(ctx, id)
//	err = db.Write(ctx, func(tx database.Tx) error { return tx.Runs().Cancel(ctx, id) })
//
// A method that notifies a topic, or that makes several changes which belong together, needs a transaction.
//
// The stores are in the packages admindb, cachedb, repodb and rundb. This package hands them out, and has what concerns
// them all: the schema, backups, IDs and the clock. The types that are stored are in package record, the topics in
// package topic, and the connection in package sqldb.
package database

import (
	"context"
	"fmt"

	"github.com/ingot-ci/ingot/internal/fleet/database/sqldb"
)

var (
	// ErrNotFound is the error for a row that is not there.
	ErrNotFound = sqldb.ErrNotFound
	// ErrFenced rejects a write by the former holder of a lease that has ended, or that has passed to another holder.
	ErrFenced = sqldb.ErrFenced
)

// DB is an open database. It is safe for concurrent use.
type DB struct {
	// Tx gives the stores that run each statement by itself.
	Tx
	conn *sqldb.DB
}

// Open connects to a postgres:// URL or else to an SQLite file, and brings the schema up to date.
func Open(ctx context.Context, address string) (*DB, error) {
	conn, err := sqldb.Connect(address)
	if err != nil {
		return nil, err
	}
	if err := conn.Migrate(ctx, migrations); err != nil {
		conn.Close()
		return nil, fmt.Errorf("cannot use the database: %w", err)
	}
	return &DB{Tx: Tx{conn.Autocommit()}, conn: conn}, nil
}

// Close ends all connections.
func (db *DB) Close() { db.conn.Close() }

// IsShared reports whether other replicas may be using the database.
func (db *DB) IsShared() bool { return db.conn.IsPostgres() }

// Ping fails unless the database answers.
func (db *DB) Ping(ctx context.Context) error { return db.conn.Ping(ctx) }

// Tx gives the stores of one transaction. A transaction that changes both a job and its run must take the job's row
// first, so that no two transactions wait for each other.
type Tx struct {
	tx sqldb.Tx
}

// Write runs a function in a transaction, which it commits unless the function fails. The function must use only the
// Tx that it is given, and not the DB.
func (db *DB) Write(ctx context.Context, change func(Tx) error) error {
	return db.conn.Write(ctx, func(tx sqldb.Tx) error { return change(Tx{tx}) })
}

// WriteDurably is Write for a change that must outlast a power cut. In PostgreSQL, every change does.
func (db *DB) WriteDurably(ctx context.Context, change func(Tx) error) error {
	return db.conn.WriteDurably(ctx, func(tx sqldb.Tx) error { return change(Tx{tx}) })
}
