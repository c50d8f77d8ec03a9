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

// signAt keeps a run that has ended while the clock said a time, and returns its ID.
func signAt(t *testing.T, v Vault, key *signing.Key, at time.Time) string {
	t.Helper()
	_ = os.Remove(v.path("trimmed"))
	run := &evidence.Run{ID: history.NewID(at), Status: job.Passed, Started: at, Finished: at, Jobs: []evidence.Entry{}}
	if err := v.add(key, run, evidence.Bundle{}, nil); err != nil {
		t.Fatal(err)
	}
	if err := os.Chtimes(v.path(runsDir, run.ID, evidence.RunFile), at, at); err != nil {
		t.Fatal(err)
	}
	return run.ID
}

func TestAWrongYearDeletesNoEvidence(t *testing.T) {
	const day = 24 * time.Hour
	v := Vault{Dir: t.TempDir(), Retention: 730 * day}
	key, err := signing.New()
	if err != nil {
		t.Fatal(err)
	}
	// The story ends in the present, which is the date that a new file gets.
	now := time.Now().Add(-v.Retention - 60*day)
	var signed []string
	for _, years := range []int{0, 10, 10, 0, -50, 0} {
		signed = slices.Insert(signed, 0, signAt(t, v, key, now.AddDate(years, 0, 0)))
	}
	if kept := v.Runs(""); !slices.Equal(kept, signed) {
		t.Fatalf("the vault has %q, want %q", kept, signed)
	}

	for passed := 14 * day; passed < v.Retention+60*day; passed += 14 * day {
		signAt(t, v, key, now.Add(passed))
	}
	if slices.Contains(v.Runs(""), signed[0]) {
		t.Error("a run has outlasted the retention")
	}
}
