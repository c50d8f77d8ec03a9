// Package dump copies the rows of tables to a stream and back, in a form that both SQLite and PostgreSQL can load.
package dump

import (
	"context"
	"database/sql"
	"encoding/gob"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/internal/fleet/database/sqldb"
)

// record is one value in a dump, which is a gob stream. The first record has the Version of the schema. Each table
// then has a record with its name and its Columns, and one for each Row. The last record has End.
type record struct {
	Version int
	Table   string
	Columns []string
	Row     []any
	End     bool
}

// Write dumps the schema's version and all rows of the given tables.
func Write(ctx context.Context, tx sqldb.Tx, tables []string, w io.Writer) error {
	version, err := tx.SchemaVersion(ctx)
	if err != nil {
		return err
	}
	out := gob.NewEncoder(w)
	if err := out.Encode(record{Version: version}); err != nil {
		return err
	}

	for _, table := range tables {
		if err := writeTable(ctx, tx, table, out); err != nil {
			return err
		}
	}
	return out.Encode(record{End: true})
}

func writeTable(ctx context.Context, tx sqldb.Tx, table string, out *gob.Encoder) error {
	rows, err := tx.QueryLong(ctx, "SELECT * FROM "+table)
	if err != nil {
		return err
	}
	defer rows.Close()

	types, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	header := record{Table: table}
	for _, column := range types {
		header.Columns = append(header.Columns, column.Name())
	}
	if err := out.Encode(header); err != nil {
		return err
	}

	for rows.Next() {
		row, err := scanRow(rows, types)
		if err != nil {
			return err
		}
		if err := out.Encode(record{Row: row}); err != nil {
			return err
		}
	}
	return rows.Err()
}

func scanRow(rows *sql.Rows, types []*sql.ColumnType) ([]any, error) {
	row := make([]any, len(types))
	destinations := make([]any, len(types))
	for i := range row {
		destinations[i] = &row[i]
	}
	if err := rows.Scan(destinations...); err != nil {
		return nil, err
	}

	// SQLite stores a boolean as a number, which PostgreSQL would refuse.
	for i, value := range row {
		number, isNumber := value.(int64)
		if isNumber && types[i].DatabaseTypeName() == "BOOLEAN" {
			row[i] = number != 0
		}
	}
	return row, nil
}

// Reader reads a dump.
type Reader struct {
	// Version is the number of migrations that the dumped database has had.
	Version int

	in *gob.Decoder
}

// NewReader reads the beginning of a dump.
func NewReader(r io.Reader) (*Reader, error) {
	reader := &Reader{in: gob.NewDecoder(r)}
	first, err := reader.next()
	if err != nil {
		return nil, err
	}
	reader.Version = first.Version
	return reader, nil
}

func (r *Reader) next() (record, error) {
	var next record
	if err := r.in.Decode(&next); err != nil {
		return record{}, fmt.Errorf("the backup is damaged: %w", err)
	}
	return next, nil
}

// Load inserts the dump's rows into a database whose schema has the dump's version. It refuses any table except the
// given ones.
func (r *Reader) Load(ctx context.Context, tx sqldb.Tx, tables []string) error {
	insert := ""
	for {
		next, err := r.next()
		if err != nil {
			return err
		}

		switch {
		case next.End:
			return nil
		case next.Table != "":
			insert, err = insertStatement(next, tables)
		default:
			err = tx.Exec(ctx, insert, restoreEmptyBytes(next.Row)...)
		}
		if err != nil {
			return err
		}
	}
}

var columnName = regexp.MustCompile(`^[a-z_]+$`)

// insertStatement checks the names in a table's header, as they become part of the statement.
func insertStatement(header record, tables []string) (string, error) {
	isMalformed := func(column string) bool { return !columnName.MatchString(column) }
	if !slices.Contains(tables, header.Table) || slices.ContainsFunc(header.Columns, isMalformed) {
		return "", fmt.Errorf("the backup is damaged: it has a table %q", header.Table)
	}

	columns := strings.Join(header.Columns, ", ")
	placeholders := strings.Join(sqldb.Placeholders(1, len(header.Columns)), ", ")
	return fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s)", header.Table, columns, placeholders), nil
}

// restoreEmptyBytes restores the empty byte slices that gob decodes as nil, which the database would store as NULL.
func restoreEmptyBytes(row []any) []any {
	for i, value := range row {
		data, isBytes := value.([]byte)
		if isBytes && data == nil {
			row[i] = []byte{}
		}
	}
	return row
}
