package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"net/url"
	"path/filepath"

	"modernc.org/sqlite"
)

const (
	sqliteOptions = "?_txlock=immediate" +
		"&_pragma=busy_timeout(10000)" +
		"&_pragma=journal_mode(wal)" +
		"&_pragma=synchronous(normal)" +
		"&_pragma=temp_store(memory)"
	sqliteReaders = 4
)

func (db *DB) openSQLite(path string) {
	escaped := (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath()
	connector := sqliteConnector("file:" + escaped + sqliteOptions)

	db.readers = sql.OpenDB(connector)
	db.readers.SetMaxOpenConns(sqliteReaders)
	db.readers.SetMaxIdleConns(sqliteReaders)
	db.writers = sql.OpenDB(connector)
	db.writers.SetMaxOpenConns(1)

	db.writes = make(chan *pendingWrite)
	go db.runWriter()
}

// Checkpoint makes SQLite reuse its write-ahead log from the start, so that small changes need no more disk space. It
// does nothing for PostgreSQL.
func (db *DB) Checkpoint(ctx context.Context) error {
	if db.IsPostgres() {
		return nil
	}
	_, err := db.writers.ExecContext(ctx, "PRAGMA wal_checkpoint(PASSIVE)")
	return err
}

// sqliteConnector is the URL of an SQLite file, as a driver.Connector that makes a preparedConn of each connection.
type sqliteConnector string

func (sqliteConnector) Driver() driver.Driver { return &sqlite.Driver{} }

func (c sqliteConnector) Connect(context.Context) (driver.Conn, error) {
	conn, err := c.Driver().Open(string(c))
	if err != nil {
		return nil, err
	}
	return &preparedConn{sqliteConn: conn.(sqliteConn), statements: map[string]driver.Stmt{}}, nil
}

type sqliteConn interface {
	driver.Conn
	driver.ConnBeginTx
}

// preparedConn is a connection that keeps each statement prepared, as parsing one takes longer than running it.
type preparedConn struct {
	sqliteConn
	statements map[string]driver.Stmt
}

func (c *preparedConn) prepared(query string) (driver.Stmt, error) {
	if statement, found := c.statements[query]; found {
		return statement, nil
	}

	statement, err := c.Prepare(query)
	if err != nil {
		return nil, err
	}
	c.statements[query] = statement
	return statement, nil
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
