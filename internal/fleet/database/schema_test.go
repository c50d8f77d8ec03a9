package database

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/servertest"
)

func TestMigrations(t *testing.T) {
	for name, create := range map[string]func(*testing.T) string{
		"SQLite": func(t *testing.T) string { return filepath.Join(t.TempDir(), "an odd?name#.db") },
		"PostgreSQL": func(t *testing.T) string {
			postgres := servertest.StartPostgres(t, "")
			return postgres.URL(postgres.Create())
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx := t.Context()
			address := create(t)
			db, err := Open(ctx, address)
			servertest.Must(t, err)
			defer db.Close()
			servertest.Must(t, db.PutProject(ctx, api.Project{Name: "kept"}))

			next := append(slices.Clone(migrations),
				"CREATE TABLE later (x TEXT); INSERT INTO later SELECT name FROM projects")
			if db.migrate(ctx, append(slices.Clone(next), "CREATE NONSENSE")) == nil {
				t.Fatal("a broken migration has passed")
			}
			// Replicas start together.
			var replicas sync.WaitGroup
			for range 4 {
				replicas.Go(func() {
					if err := db.migrate(ctx, next); err != nil {
						t.Error(err)
					}
				})
			}
			replicas.Wait()
			if names, err := all(ctx, db.Tx, only[string], "SELECT x FROM later"); !slices.Equal(names,
				[]string{"kept"}) {
				t.Errorf("the migration has left %q (%v)", names, err)
			}
			if _, err := Open(ctx, address); err == nil || !strings.Contains(err.Error(), "needs a newer ingot") {
				t.Errorf("opening a newer schema gives %v", err)
			}
		})
	}
}
