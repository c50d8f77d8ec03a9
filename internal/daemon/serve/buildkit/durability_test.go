package buildkit

import (
	"os"
	"path/filepath"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/ingot-ci/ingot/internal/daemon"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func TestDatabasesAreUnflushedOnlyWhileMarked(t *testing.T) {
	state := &durability{files: daemon.Files{Dir: t.TempDir()}}
	database, err := bolt.Open(filepath.Join(t.TempDir(), "test.db"), 0o600, nil)
	must(t, err)
	defer func() { must(t, database.Close()) }()
	state.addDatabase(database.Update)
	expectUnflushed := func(want bool) {
		t.Helper()
		if database.NoSync != want || exists(state.markerPath()) != want {
			t.Errorf("NoSync is %t, and the marker exists: %t", database.NoSync, exists(state.markerPath()))
		}
	}

	state.addClient()
	state.addClient()
	state.removeClient()
	state.flushIfIdle()
	expectUnflushed(true)
	state.removeClient()
	state.flushIfIdle()
	expectUnflushed(false)

	// A daemon that stops flushes even with a client.
	state.addClient()
	state.flush()
	expectUnflushed(false)
}

func TestStateIsDroppedOnlyAfterTheMachineHasStoppedUnflushed(t *testing.T) {
	thisBoot, err := bootID()
	must(t, err)
	for name, test := range map[string]struct {
		marker   []byte
		wantKept bool
	}{
		"a clean stop":    {nil, true},
		"a killed daemon": {thisBoot, true},
		"a power cut":     {[]byte("another boot"), false},
	} {
		state := &durability{files: daemon.Files{Dir: t.TempDir()}}
		must(t, os.Mkdir(state.files.BuildKit(), 0o700))
		if test.marker != nil {
			must(t, os.WriteFile(state.markerPath(), test.marker, 0o600))
		}
		must(t, state.moveDamagedState(filepath.Join(state.files.Dir, "trash")))
		if kept := exists(state.files.BuildKit()); kept != test.wantKept {
			t.Errorf("after %s, the state is kept: %t", name, kept)
		}
	}
}
