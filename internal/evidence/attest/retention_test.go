package attest

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/keys/signing"
	"github.com/ingot-ci/ingot/job"
)

// signAt adds a run that ended at a given time on the clock, with a trim due, and returns the run's ID.
func signAt(t *testing.T, store Store, key *signing.Key, at time.Time) string {
	t.Helper()
	_ = os.Remove(store.path("trimmed"))
	run := &evidence.Run{ID: history.NewID(at), Status: job.Passed, Started: at, Finished: at, Jobs: []evidence.Entry{}}
	if err := store.add(key, run, evidence.Bundle{}, nil); err != nil {
		t.Fatal(err)
	}
	if err := os.Chtimes(store.path(runsDir, run.ID, evidence.RunFile), at, at); err != nil {
		t.Fatal(err)
	}
	return run.ID
}

func TestAWrongYearDeletesNoEvidence(t *testing.T) {
	const day = 24 * time.Hour
	store := Store{Dir: t.TempDir(), Retention: 730 * day}
	key, err := signing.New()
	if err != nil {
		t.Fatal(err)
	}
	// The simulated time ends in the present, because a new file gets the real date.
	start := time.Now().Add(-store.Retention - 60*day)
	var newestFirst []string
	for _, yearsOff := range []int{0, 10, 10, 0, -50, 0} {
		id := signAt(t, store, key, start.AddDate(yearsOff, 0, 0))
		newestFirst = slices.Insert(newestFirst, 0, id)
	}
	if kept := store.Runs(""); !slices.Equal(kept, newestFirst) {
		t.Fatalf("the store has %q, want %q", kept, newestFirst)
	}

	for elapsed := 14 * day; elapsed < store.Retention+60*day; elapsed += 14 * day {
		signAt(t, store, key, start.Add(elapsed))
	}
	if slices.Contains(store.Runs(""), newestFirst[0]) {
		t.Error("a run has outlasted the retention")
	}
}
