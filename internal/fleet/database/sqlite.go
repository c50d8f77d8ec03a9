package database

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"modernc.org/sqlite"
)

func (db *DB) openSQLite(path string) {
	file := sqliteFile("file:" + (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath() +
		"?_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=journal_mode(wal)&_pragma=synchronous(normal)&_pragma=temp_store(memory)")
	db.readers = sql.OpenDB(file)
	db.writers = sql.OpenDB(file)
	db.readers.SetMaxOpenConns(4)
	db.readers.SetMaxIdleConns(4)
	db.writers.SetMaxOpenConns(1)
	db.changes = make(chan *change)
	db.closed = make(chan struct{})
	go db.writeInGroups()
}

// sqliteFile is a driver.Connector whose connections keep their statements, as parsing one takes longer than running it.
type sqliteFile string

func (sqliteFile) Driver() driver.Driver { return &sqlite.Driver{} }

type sqliteConn interface {
	driver.Conn
	driver.ConnBeginTx
}

func (f sqliteFile) Connect(context.Context) (driver.Conn, error) {
	conn, err := f.Driver().Open(string(f))
	if err != nil {
		return nil, err
	}
	return &preparedConn{conn.(sqliteConn), map[string]driver.Stmt{}}, nil
}

type preparedConn struct {
	sqliteConn
	statements map[string]driver.Stmt
}

func (c *preparedConn) prepared(query string) (_ driver.Stmt, err error) {
	if c.statements[query] == nil {
		statement, err := c.Prepare(query)
		if err != nil {
			return nil, err
		}
		c.statements[query] = statement
	}
	return c.statements[query], nil
}

func (c *preparedConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	statement, err := c.prepared(query)
	if err != nil {
		return nil, err
	}
	return statement.(driver.StmtExecContext).ExecContext(ctx, args)
}

func (c *preparedConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	statement, err := c.prepared(query)
	if err != nil {
		return nil, err
	}
	return statement.(driver.StmtQueryContext).QueryContext(ctx, args)
}

func (c *preparedConn) Close() error {
	for _, statement := range c.statements {
		_ = statement.Close()
	}
	return c.sqliteConn.Close()
}

// change is a transaction that waits for SQLite's one writer.
type change struct {
	do      func(Tx) error
	durable bool
	done    chan error
}

var errClosed = errors.New("the database is closed")

func (db *DB) queueChange(ctx context.Context, durable bool, do func(Tx) error) error {
	c := &change{do, durable, make(chan error, 1)}
	select {
	case db.changes <- c:
		return <-c.done
	case <-ctx.Done():
		return ctx.Err()
	case <-db.closed:
		return errClosed
	}
}

// writeInGroups commits the changes that are waiting as one, each within a savepoint. A commit costs more than most of them.
func (db *DB) writeInGroups() {
	const maxGroup = 64
	for {
		var group []*change
		select {
		case first := <-db.changes:
			group = append(group, first)
		case <-db.closed:
			return
		}
		for more := true; more && len(group) < maxGroup; {
			select {
			case next := <-db.changes:
				group = append(group, next)
			default:
				more = false
			}
		}
		errs, err := db.commitGroup(group)
		for i, c := range group {
			c.done <- cmp.Or(errs[i], err)
		}
	}
}

func (db *DB) commitGroup(group []*change) (errs []error, err error) {
	ctx := context.Background()
	errs = make([]error, len(group))
	topics := map[Topic]bool{}
	if slices.ContainsFunc(group, func(c *change) bool { return c.durable }) {
		if _, err := db.writers.Exec("PRAGMA synchronous = full"); err != nil {
			return errs, err
		}
		defer func() { _, _ = db.writers.Exec("PRAGMA synchronous = normal") }()
	}
	transaction, err := db.writers.Begin()
	if err != nil {
		return errs, err
	}
	defer func() { _ = transaction.Rollback() }()
	for i, c := range group {
		tx := Tx{db: db, executor: transaction, topics: map[Topic]bool{}}
		if err := tx.do(ctx, "SAVEPOINT change"); err != nil {
			return errs, err
		}
		// After some failures, such as a full disk, SQLite has undone all, and these fail too.
		errs[i] = c.do(tx)
		if errs[i] != nil {
			err = tx.do(ctx, "ROLLBACK TO change")
		}
		err = cmp.Or(err, tx.do(ctx, "RELEASE change"))
		if err != nil {
			return errs, err
		}
		maps.Copy(topics, tx.topics)
	}
	defer db.hub.wakeAll(topics)
	return errs, transaction.Commit()
}

// needsWriter is true for a statement outside a transaction that has to queue like one.
func (tx Tx) needsWriter(query string) bool {
	return tx.topics == nil && tx.db.postgres == nil && !strings.HasPrefix(query, "SELECT")
}
