package sqldb

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ingot-ci/ingot/internal/fault/panics"
	"github.com/ingot-ci/ingot/internal/fleet/database/topic"
)

func openNames(t *testing.T) *DB {
	t.Helper()
	db, err := Connect(filepath.Join(t.TempDir(), "test.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(db.Close)

	if err := db.Autocommit().Exec(t.Context(), "CREATE TABLE names (name TEXT)"); err != nil {
		t.Fatal(err)
	}
	return db
}

func TestAWriteThatFailsLeavesTheRestOfItsGroup(t *testing.T) {
	db := openNames(t)
	insertThen := func(name string, end func() error) *pendingWrite {
		return &pendingWrite{change: func(tx Tx) error {
			if err := tx.Exec(t.Context(), "INSERT INTO names VALUES ($1)", name); err != nil {
				return err
			}
			return end()
		}}
	}
	errRefused := errors.New("refused")
	first := insertThen("first", func() error { return nil })
	failing := insertThen("failing", func() error { return errRefused })
	panicking := insertThen("panicking", func() error { panic("a bug") })
	last := insertThen("last", func() error { return nil })

	if err := db.commitGroup([]*pendingWrite{first, failing, panicking, last}); err != nil {
		t.Fatal(err)
	}

	if first.err != nil || !errors.Is(failing.err, errRefused) || !panics.Is(panicking.err) || last.err != nil {
		t.Errorf("the writes have ended with %v, %v, %v and %v", first.err, failing.err, panicking.err, last.err)
	}
	names, err := All(t.Context(), db.Autocommit(), Scalar[string], "SELECT name FROM names ORDER BY name")
	if err != nil || !slices.Equal(names, []string{"first", "last"}) {
		t.Errorf("the table has %q (%v)", names, err)
	}
}

func TestACommitWakesOnlyTheSubscribersOfItsTopics(t *testing.T) {
	db := openNames(t)
	notified, stopNotified := db.Subscribe(topic.Events("one"))
	defer stopNotified()
	other, stopOther := db.Subscribe(topic.Events("other"))
	defer stopOther()

	err := db.Write(t.Context(), func(tx Tx) error {
		tx.Notify(topic.Events("one"))
		if len(notified) > 0 {
			t.Error("a subscriber was woken before the commit")
		}
		return nil
	})
	if err != nil || len(notified) != 1 || len(other) != 0 {
		t.Errorf("the topic has %d notifications, and another has %d (%v)", len(notified), len(other), err)
	}
}
