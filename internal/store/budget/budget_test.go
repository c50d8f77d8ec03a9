package budget

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/ingot-ci/ingot/internal/store/cas"
)

// agedSnapshots has times that a real BuildKit would take weeks to reach.
type agedSnapshots struct {
	snapshots []Snapshot
	removed   []string
}

func (a *agedSnapshots) Snapshots(context.Context) ([]Snapshot, error) { return a.snapshots, nil }

func (a *agedSnapshots) Remove(_ context.Context, ids []string) (int64, error) {
	a.removed = ids
	return 0, nil
}

func TestOrderOfEviction(t *testing.T) {
	store, err := cas.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	daysAgo := func(days int) time.Time { return time.Now().AddDate(0, 0, -days) }
	snapshots := []Snapshot{
		{ID: "weekend mount", Size: 10, LastUsed: daysAgo(5), CacheMount: true},
		{ID: "forgotten mount", Size: 10, LastUsed: daysAgo(20), CacheMount: true},
		{ID: "image", Size: 10, LastUsed: daysAgo(30)},
		{ID: "old step", Size: 10, LastUsed: daysAgo(3), Parents: []string{"image"}},
		{ID: "new step", Size: 10, LastUsed: daysAgo(1), Parents: []string{"image"}},
		{ID: "deploy", Size: 10, LastUsed: daysAgo(2), Parents: []string{"image"}, Unrepeatable: true},
		{ID: "after deploy", Size: 10, LastUsed: daysAgo(2), Parents: []string{"deploy"}},
		{ID: "busy image", Size: 10, LastUsed: daysAgo(40)},
		{ID: "busy step", Size: 10, LastUsed: daysAgo(40), Parents: []string{"busy image"}, InUse: true},
	}
	order := []string{"after deploy", "deploy", "forgotten mount", "old step", "new step", "image", "weekend mount"}
	for policy, count := range map[Policy]int{
		{}:                               2,
		{Limit: 1000}:                    2,
		{Limit: 60}:                      3,
		{Limit: 35}:                      6,
		{Limit: 1}:                       7,
		{All: true}:                      7,
		{UnusedFor: 10 * 24 * time.Hour}: 3,
	} {
		buildkit := &agedSnapshots{snapshots: snapshots}
		if _, err := (Disk{Store: store, BuildKit: buildkit}).Trim(t.Context(), policy); err != nil ||
			!slices.Equal(buildkit.removed, order[:count]) {
			t.Errorf("%+v removes %q (%v), want %q", policy, buildkit.removed, err, order[:count])
		}
	}
}

func TestWhatACommandUsesStays(t *testing.T) {
	store, err := cas.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	used, _ := store.Put("", []byte("used"))
	idle, _ := store.Put("", []byte("idle"))
	// File times come from a coarse clock.
	time.Sleep(30 * time.Millisecond)
	lease, err := store.Lease("run")
	if err != nil || !store.Keep(used) {
		t.Fatal(err)
	}
	fresh, _ := store.Put("", []byte("fresh"))
	if _, err := (Disk{Store: store}).Trim(t.Context(), Policy{All: true}); err != nil ||
		!store.Keep(used, fresh) || store.Keep(idle) {
		t.Errorf("the lease does not protect exactly what was used under it: %v", err)
	}
	lease.Release()
	if report, err := (Disk{Store: store}).Trim(t.Context(), Policy{All: true}); err != nil || report.Total() != 0 {
		t.Errorf("after the lease, %+v is left: %v", report, err)
	}
}
