package cas

import (
	"os"
	"testing"
	"time"
)

func TestLocksLeaveNoFilesBehind(t *testing.T) {
	store, err := Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	lock := func(name string) (release func()) {
		release, err := store.Lock(t.Context(), name, func() { t.Errorf("%s is held", name) })
		if err != nil {
			t.Fatal(err)
		}
		return release
	}
	lock("once")()
	lock("again")()
	files, _ := store.list(lockDir)
	for _, file := range files {
		_ = os.Chtimes(file.path, time.Time{}, time.Now().Add(-time.Hour))
	}

	lease, err := store.Lease("run")
	if err != nil {
		t.Fatal(err)
	}
	defer lease.Release()
	defer lock("again")()
	if _, err := store.Entries(); err != nil {
		t.Fatal(err)
	}
	files, _ = store.list(lockDir)
	if len(files) != 1 {
		t.Errorf("%d files are left, want that of the lock that is held", len(files))
	}
}
