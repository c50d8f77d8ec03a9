// Package database keeps a server's state in SQLite or PostgreSQL. One set of statements serves both.
package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fault/panics"
)

// ErrNotFound is the error for a row that is not there.
var ErrNotFound = errors.New("there is no such thing")

// DB is safe for concurrent use. Its Tx runs each statement by itself.
type DB struct {
	Tx
	// These differ only for SQLite, whose one writer takes changes.
	readers, writers *sql.DB
	changes          chan *change
	closed           chan struct{}
	// postgres is nil for SQLite.
	postgres *pgx.ConnConfig
	hub      hub
}

// Open connects to a postgres:// URL or else a file, and brings the schema up to date.
func Open(ctx context.Context, address string) (*DB, error) {
	db, err := connect(address)
	if err != nil {
		return nil, err
	}
	if err := db.migrate(ctx, migrations); err != nil {
		db.Close()
		return nil, fmt.Errorf("cannot use the database: %w", err)
	}
	return db, nil
}

func connect(address string) (db *DB, err error) {
	db = &DB{}
	switch {
	case strings.HasPrefix(address, "postgres://"), strings.HasPrefix(address, "postgresql://"):
		db.postgres, err = pgx.ParseConfig(address)
		if err != nil {
			// It is not quoted, as it may hold a password.
			return nil, fault.Mistake(errors.New("the database's URL is malformed"), "write postgres://USER@HOST/NAME")
		}
		// A replica that is cut off must not keep its locks.
		db.postgres.RuntimeParams["idle_in_transaction_session_timeout"] = "10s"
		db.postgres.ConnectTimeout = 5 * time.Second
		// A plan that was made while the queue was empty would go on reading all of it.
		db.postgres.RuntimeParams["enable_seqscan"] = "off"
		db.postgres.RuntimeParams["jit"] = "off"
		db.readers = stdlib.OpenDB(*db.postgres)
		db.readers.SetMaxOpenConns(16)
		db.readers.SetMaxIdleConns(16)
		db.writers = db.readers
		db.closed = make(chan struct{})
	case strings.Contains(address, "://"):
		return nil, fault.Mistake(errors.New("the database is neither a file nor a postgres:// URL"), "")
	default:
		db.openSQLite(address)
	}
	db.Tx = Tx{db: db, executor: db.readers}
	return db, nil
}

// Close ends all connections.
func (db *DB) Close() {
	close(db.closed)
	_ = db.readers.Close()
	_ = db.writers.Close()
}

// IsShared reports whether other replicas may be using it.
func (db *DB) IsShared() bool { return db.postgres != nil }

// Ping fails unless the database answers.
func (db *DB) Ping(ctx context.Context) error { return db.readers.PingContext(ctx) }

type executor interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Tx runs statements. One that changes a job and its run takes the job's row first, so that no two wait for each other.
type Tx struct {
	db       *DB
	executor executor
	// topics is nil outside a transaction.
	topics map[Topic]bool
}

// Write runs a transaction. change must not use the DB itself.
func (db *DB) Write(ctx context.Context, change func(Tx) error) error {
	return db.write(ctx, false, change)
}

// WriteDurably is Write for what must outlast a power cut, as all does in PostgreSQL.
func (db *DB) WriteDurably(ctx context.Context, change func(Tx) error) error {
	return db.write(ctx, true, change)
}

func (db *DB) write(ctx context.Context, durable bool, change func(Tx) error) error {
	if db.postgres == nil {
		// The change runs in the goroutine of the one writer, where its caller could not recover a panic.
		return db.queueChange(ctx, durable, func(tx Tx) error {
			return panics.Catch(func() error { return change(tx) })
		})
	}
	transaction, err := db.writers.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = transaction.Rollback() }()
	tx := Tx{db: db, executor: transaction, topics: map[Topic]bool{}}
	if err := change(tx); err != nil {
		return err
	}
	if err := tx.announce(ctx); err != nil {
		return err
	}
	defer db.hub.wakeAll(tx.topics)
	return transaction.Commit()
}
