// Package database keeps a server's state in SQLite or PostgreSQL. One set of statements serves both.
package database

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/ingot-ci/ingot/internal/fault"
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
		if db.postgres, err = pgx.ParseConfig(address); err != nil {
			// It is not quoted, as it may hold a password.
			return nil, fault.Mistake(errors.New("the database's URL is malformed"), "write postgres://USER@HOST/NAME")
		}
		// A replica that is cut off must not keep its locks.
		db.postgres.RuntimeParams["idle_in_transaction_session_timeout"], db.postgres.ConnectTimeout = "10s", 5*time.Second
		// A plan that was made while the queue was empty would go on reading all of it.
		db.postgres.RuntimeParams["enable_seqscan"], db.postgres.RuntimeParams["jit"] = "off", "off"
		db.readers = stdlib.OpenDB(*db.postgres)
		db.readers.SetMaxOpenConns(16)
		db.readers.SetMaxIdleConns(16)
		db.writers, db.closed = db.readers, make(chan struct{})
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
		return db.queueChange(ctx, durable, change)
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

// patient spares SQLite a goroutine for each statement, none of which takes long.
func (tx Tx) patient(ctx context.Context) context.Context {
	if tx.db.postgres == nil {
		return context.WithoutCancel(ctx)
	}
	return ctx
}

// exec reports whether any row was affected.
func (tx Tx) exec(ctx context.Context, query string, args ...any) (affected bool, err error) {
	if tx.needsWriter(query) {
		err = tx.db.Write(ctx, func(tx Tx) (err error) {
			affected, err = tx.exec(ctx, query, args...)
			return err
		})
		return affected, err
	}
	result, err := tx.executor.ExecContext(tx.patient(ctx), query, args...)
	if err != nil {
		return false, err
	}
	count, _ := result.RowsAffected()
	return count > 0, nil
}

func (tx Tx) do(ctx context.Context, query string, args ...any) error {
	_, err := tx.exec(ctx, query, args...)
	return err
}

// change is do for a statement that must find its row.
func (tx Tx) change(ctx context.Context, query string, args ...any) error {
	found, err := tx.exec(ctx, query, args...)
	if err == nil && !found {
		return ErrNotFound
	}
	return err
}

// skipLocked ends a SELECT whose rows another replica may be taking.
func (tx Tx) skipLocked() string {
	if tx.db.postgres != nil {
		return " FOR UPDATE SKIP LOCKED"
	}
	return ""
}

// columns says where a row's values go.
type columns[T any] func(*T) []any

func only[T any](value *T) []any { return []any{value} }

func asJSON[T any](value *T) []any { return []any{document(value)} }

func all[T any](ctx context.Context, tx Tx, into columns[T], query string, args ...any) (list []T, err error) {
	if tx.needsWriter(query) {
		err = tx.db.Write(ctx, func(tx Tx) (err error) {
			list, err = all(ctx, tx, into, query, args...)
			return err
		})
		return list, err
	}
	rows, err := tx.executor.QueryContext(tx.patient(ctx), query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var item T
		if err := rows.Scan(into(&item)...); err != nil {
			return nil, err
		}
		list = append(list, item)
	}
	return list, rows.Err()
}

func one[T any](ctx context.Context, tx Tx, into columns[T], query string, args ...any) (item T, err error) {
	list, err := all(ctx, tx, into, query, args...)
	if err != nil {
		return item, err
	} else if len(list) == 0 {
		return item, ErrNotFound
	}
	return list[0], nil
}

// jsonColumn is a value that is stored as JSON. NULL leaves it as it is.
type jsonColumn[T any] struct{ value *T }

func document[T any](value *T) jsonColumn[T] { return jsonColumn[T]{value} }

func (c jsonColumn[T]) Value() (driver.Value, error) { return json.Marshal(c.value) }

func (c jsonColumn[T]) Scan(stored any) error {
	if data, _ := stored.([]byte); len(data) > 0 {
		return json.Unmarshal(data, c.value)
	}
	return nil
}

// moment is a time that is stored in milliseconds, with 0 for none.
type moment time.Time

func (m *moment) Scan(stored any) error {
	if milliseconds, _ := stored.(int64); milliseconds != 0 {
		*m = moment(time.UnixMilli(milliseconds).UTC())
	}
	return nil
}

func now() int64 { return time.Now().UnixMilli() }

func after(d time.Duration) int64 { return time.Now().Add(d).UnixMilli() }
