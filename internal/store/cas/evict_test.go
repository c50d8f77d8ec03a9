package cas

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

// To the store, a clock that has jumped ahead is the same as files that have all become old at once.
func TestAJumpOfTheClockTakesNoNoteAndNoLockThatIsHeld(t *testing.T) {
	store, err := Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	notes := NewNotes[string](store, "test.v1")
	if err := notes.Set("key", "value"); err != nil {
		t.Fatal(err)
	}
	release, err := store.Lock(t.Context(), "group", func() {})
	if err != nil {
		t.Fatal(err)
	}
	defer release()
	locks, _ := filepath.Glob(filepath.Join(store.dir, lockDir, "*"))
	past := time.Now().AddDate(-10, 0, 0)
	for _, path := range []string{locks[0], store.record(noteDir, "test.v1", "key").path} {
		if err := os.Chtimes(path, past, past); err != nil {
			t.Fatal(err)
		}
	}

	for range 2 {
		if _, err := store.Entries(); err != nil {
			t.Fatal(err)
		}
	}
	if _, found := notes.Get("key"); !found {
		t.Error("the note is gone")
	}
	if _, err := os.Stat(locks[0]); err != nil {
		t.Errorf("the lock is gone: %v", err)
	}
}
