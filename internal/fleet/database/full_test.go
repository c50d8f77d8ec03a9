package database

import (
	"path/filepath"
	"testing"

	"github.com/ingot-ci/ingot/internal/fleet/servertest"
)

func TestIsFull(t *testing.T) {
	t.Run("SQLite", func(t *testing.T) {
		checkIsFull(t, filepath.Join(t.TempDir(), "ingot.db"), "PRAGMA max_page_count = 1")
	})
	t.Run("PostgreSQL", func(t *testing.T) {
		postgres := servertest.StartPostgres(t, "")
		checkIsFull(t, postgres.URL(postgres.Create()), `
			CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
			CREATE TRIGGER full_disk BEFORE INSERT ON entries FOR EACH ROW EXECUTE FUNCTION refuse()`)
	})
}

// checkIsFull takes the statements that keep the database from growing.
func checkIsFull(t *testing.T, address, stopGrowth string) {
	ctx := t.Context()
	db, err := Open(ctx, address)
	servertest.Must(t, err)
	defer db.Close()
	servertest.Must(t, db.tx.Exec(ctx, stopGrowth))

	if err := db.Cache().PutEntry(ctx, "shop", "large", make([]byte, 1<<20)); !IsFull(err) {
		t.Errorf("%v does not count as full", err)
	}
	if err := db.tx.Exec(ctx, "DELETE FROM no_such_table"); err == nil || IsFull(err) {
		t.Errorf("%v counts as full", err)
	}
}
