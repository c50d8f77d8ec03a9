package database

import (
	"context"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
)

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

// inBatches calls use with "$2, $3, …" for some of the names, and their values after the first.
func inBatches[T ~string](first string, names []T, use func(list string, args []any) error) error {
	for batch := range slices.Chunk(names, 50) {
		marks := make([]string, len(batch))
		args := []any{first}
		for i, d := range batch {
			marks[i] = fmt.Sprint("$", i+2)
			args = append(args, string(d))
		}
		if err := use(strings.Join(marks, ", "), args); err != nil {
			return err
		}
	}
	return nil
}

// take moves on the time at which some rows are due. It first looks, as most often there are none, and reading is cheaper.
func take[T any](
	ctx context.Context,
	tx Tx,
	into columns[T],
	table, key, where, also, returning string,
	lease time.Duration,
) ([]T, error) {
	due := "SELECT " + key + " FROM " + table + " AS own WHERE due <= " + tx.clock() + " AND " + where + " LIMIT 16"
	if found, err := all(ctx, tx, only[int], "SELECT 1 FROM ("+due+") AS found"); err != nil || len(found) == 0 {
		return nil, err
	}
	return all(ctx, tx, into, "UPDATE "+table+" SET due = "+tx.clock()+" + $1"+also+
		" WHERE ("+key+") IN ("+due+tx.skipLocked()+") RETURNING "+returning, lease.Milliseconds())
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
