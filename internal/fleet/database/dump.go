package database

import (
	"context"
	"database/sql"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/job"
)

// dumped leaves out the queue. What was in it may since have had its side effects. The listings are made anew.
var dumped = []string{
	"settings", "pools", "projects", "tokens", "variables", "audit", "agents", "runs", "events", "jobs", "tallies",
	"turns", "placements", "revocations", "blobs", "entries",
	"repositories", "schedules", "triggers", "couriers", "environments", "deployments", "cargo", "roles", "people",
	"expired_failures",
}

// BlobsSetting says where the blobs are, which a restore changes.
const BlobsSetting = "blobs"

// record is one of a dump. The first has the schema's Version, one with a Table starts that, and the last has End.
type record struct {
	Version int
	Table   string
	Columns []string
	Row     []any
	End     bool
}

// Dump writes the state of one moment, while the server goes on. It returns the blobs of that moment.
func (db *DB) Dump(ctx context.Context, w io.Writer) ([]Blob, error) {
	options := &sql.TxOptions{ReadOnly: true}
	if db.postgres != nil {
		options.Isolation = sql.LevelRepeatableRead
	}
	snapshot, err := db.readers.BeginTx(ctx, options)
	if err != nil {
		return nil, err
	}
	defer func() { _ = snapshot.Rollback() }()
	tx := Tx{db: db, executor: snapshot}
	out := gob.NewEncoder(w)
	version, err := one(ctx, tx, only[int], "SELECT count(*) FROM migrations")
	if err == nil {
		err = out.Encode(record{Version: version})
	}
	for _, table := range dumped {
		if err == nil {
			err = dumpTable(ctx, snapshot, table, out)
		}
	}
	if err != nil {
		return nil, err
	}
	blobs, err := all(ctx, tx, blobColumns, "SELECT * FROM blobs")
	return blobs, errors.Join(err, out.Encode(record{End: true}))
}

func dumpTable(ctx context.Context, snapshot *sql.Tx, table string, out *gob.Encoder) error {
	rows, err := snapshot.QueryContext(ctx, "SELECT * FROM "+table)
	if err != nil {
		return err
	}
	defer rows.Close()
	types, _ := rows.ColumnTypes()
	names, _ := rows.Columns()
	for err = out.Encode(record{Table: table, Columns: names}); err == nil && rows.Next(); {
		row := make([]any, len(names))
		into := make([]any, len(names))
		for i := range row {
			into[i] = &row[i]
		}
		err = rows.Scan(into...)
		if err != nil {
			break
		}
		// SQLite has numbers for these, which PostgreSQL would refuse.
		for i, value := range row {
			if number, is := value.(int64); is && types[i].DatabaseTypeName() == "BOOLEAN" {
				row[i] = number != 0
			}
		}
		err = out.Encode(record{Row: row})
	}
	return errors.Join(err, rows.Err())
}

var columnName = regexp.MustCompile(`^[a-z_]+$`)

// Restore fills a database that is new, of either kind, and keeps nothing unless finish passes too.
// The runs that were under way end as lost.
func Restore(ctx context.Context, address string, r io.Reader, finish func() error) error {
	in := gob.NewDecoder(r)
	var head record
	if err := in.Decode(&head); err != nil {
		return fmt.Errorf("the backup is damaged: %w", err)
	} else if head.Version < 1 || head.Version > len(migrations) {
		return fmt.Errorf("the backup has version %d, which needs a newer ingot", head.Version)
	}
	db, err := connect(address)
	if err != nil {
		return err
	}
	defer db.Close()
	if err := db.migrate(ctx, migrations[:head.Version]); err != nil {
		return err
	}
	return db.WriteDurably(ctx, func(tx Tx) error {
		if db.postgres != nil {
			_ = tx.do(ctx, "SET LOCAL idle_in_transaction_session_timeout = 0")
		}
		if used, err := one(ctx, tx, only[int], "SELECT count(*) FROM settings"); err != nil || used > 0 {
			return errors.Join(err,
				errors.New("a server has used this database, and a backup is restored only into a new one"))
		}
		if err := tx.load(ctx, in); err != nil {
			return err
		}
		if err := tx.do(ctx, "DELETE FROM settings WHERE name = $1", BlobsSetting); err != nil {
			return err
		}
		runs, err := all(ctx, tx, asJSON[api.Run], "SELECT data FROM runs WHERE finished = 0")
		for _, run := range runs {
			run.Status = job.Lost
			run.Error = "the server was restored from a backup"
			run.Finished = run.Started
			run.Held = false
			err = errors.Join(err, tx.EndDeployments(ctx, run.ID, "", job.Lost),
				tx.do(ctx, "UPDATE runs SET data = $2, finished = $3 WHERE id = $1", run.ID, document(&run), now()),
				tx.tally(ctx, run))
		}
		// What was pushed since may have been deployed since, so none of it starts a run.
		err = errors.Join(err, tx.do(ctx, "UPDATE triggers SET due = 0"),
			tx.do(ctx, "UPDATE repositories SET refs = NULL"))
		if err == nil {
			err = tx.listAll(ctx)
		}
		if db.postgres != nil && err == nil {
			err = tx.do(ctx, "SELECT setval('audit_id_seq', (SELECT coalesce(max(id), 1) FROM audit))")
		}
		if err != nil {
			return err
		}
		return finish()
	})
}

func (tx Tx) load(ctx context.Context, in *gob.Decoder) error {
	for insert := ""; ; {
		var next record
		switch err := in.Decode(&next); {
		case err != nil:
			return fmt.Errorf("the backup is damaged: %w", err)
		case next.End:
			return nil
		case next.Table == "":
			// gob makes nil of what is empty.
			for i, value := range next.Row {
				if data, is := value.([]byte); is && data == nil {
					next.Row[i] = []byte{}
				}
			}
			if err := tx.do(ctx, insert, next.Row...); err != nil {
				return err
			}
		case !slices.Contains(dumped, next.Table) ||
			slices.ContainsFunc(next.Columns, func(name string) bool { return !columnName.MatchString(name) }):
			return fmt.Errorf("the backup is damaged: it has a table %q", next.Table)
		default:
			marks := make([]string, len(next.Columns))
			for i := range marks {
				marks[i] = fmt.Sprint("$", i+1)
			}
			insert = fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s)", next.Table, strings.Join(next.Columns, ", "),
				strings.Join(marks, ", "))
		}
	}
}
