package cas

import (
	"path/filepath"
	"testing"

	"github.com/gofrs/flock"
)

func TestASuspendedHolderIsNamedOrPassedOver(t *testing.T) {
	t.Parallel()
	store, err := Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	first := HolderOf("first", "deploy")
	release, _, err := store.Hold(t.Context(), "lock", Claim{Holder: first, Stalled: func() bool { return true }})
	if err != nil {
		t.Fatal(err)
	}
	news := make(chan Holder, 2)
	taken := make(chan error)
	go func() {
		release, _, err := store.Hold(t.Context(), "lock", Claim{Waiting: func(holder Holder) { news <- holder }})
		if err == nil {
			release()
		}
		taken <- err
	}()

	if _, bypassed, err := store.Hold(t.Context(), "lock", Claim{Optional: true}); !bypassed {
		t.Fatalf("an optional claim has not bypassed the holder: %v", err)
	}
	if got := <-news; got != first {
		t.Errorf("the holder is %+v", got)
	}
	if got := <-news; !got.Suspended || got.Run != first.Run {
		t.Errorf("the holder is then %+v", got)
	}
	select {
	case err := <-taken:
		t.Fatalf("a claim that is not optional has not waited: %v", err)
	default:
	}
	release()
	if err := <-taken; err != nil {
		t.Fatal(err)
	}
}

func TestAProcessThatIsSuspendedInTheStoreBlocksNoOther(t *testing.T) {
	t.Parallel()
	suspend := func(t *testing.T, lock func(*flock.Flock) error) *Store {
		t.Parallel()
		store, err := Open(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		held := flock.New(filepath.Join(store.dir, evictLockFile))
		if err := lock(held); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = held.Close() })
		return store
	}
	t.Run("while it evicts", func(t *testing.T) {
		store := suspend(t, (*flock.Flock).Lock)
		// Only the first of these may wait.
		for i := range 1000 {
			if _, err := store.Put("", []byte{byte(i)}); err != nil {
				t.Fatal(err)
			}
		}
	})
	t.Run("while it uses a file", func(t *testing.T) {
		if _, err := suspend(t, (*flock.Flock).RLock).Entries(); err == nil {
			t.Error("eviction has begun beside a user of the store")
		}
	})
}
