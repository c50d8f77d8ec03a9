package serve

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/store/budget"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

// fakeCache is a snapshotCache that records what is done to it.
type fakeCache struct {
	mu        sync.Mutex
	snapshots []budget.Snapshot
	// log holds the id of each removed snapshot, and a word for each other call that changes something.
	log []string
	// rounds holds the time of each of the janitor's rounds.
	rounds []time.Time
}

func (c *fakeCache) Snapshots(context.Context) ([]budget.Snapshot, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.snapshots), nil
}

func (c *fakeCache) Remove(_ context.Context, ids []string) (int64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.snapshots = slices.DeleteFunc(c.snapshots, func(snapshot budget.Snapshot) bool {
		return slices.Contains(ids, snapshot.ID)
	})
	c.log = append(c.log, ids...)
	return int64(len(ids)), nil
}

func (c *fakeCache) ReleaseKeys(context.Context) error    { return c.record("keys") }
func (c *fakeCache) CollectGarbage(context.Context) error { return c.record("garbage") }

func (c *fakeCache) record(call string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.log = append(c.log, call)
	return nil
}

func (c *fakeCache) MaintainIfIdle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rounds = append(c.rounds, time.Now())
}

func newTestJanitor(t *testing.T, snapshots ...budget.Snapshot) (*janitor, *fakeCache) {
	store, err := cas.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	cache := &fakeCache{snapshots: snapshots}
	return newJanitor(daemon.Files{Dir: t.TempDir()}, store, cache), cache
}

func TestARoundEvictsInOrderAndThenDeletesTheFiles(t *testing.T) {
	hoursAgo := func(hours time.Duration) time.Time { return time.Now().Add(-hours * time.Hour) }
	janitor, cache := newTestJanitor(t,
		budget.Snapshot{ID: "cache mount", Size: 1, LastUsed: hoursAgo(9), CacheMount: true},
		budget.Snapshot{ID: "recent step", Size: 1, LastUsed: hoursAgo(2)},
		budget.Snapshot{ID: "old step", Size: 1, LastUsed: hoursAgo(3)},
		budget.Snapshot{ID: "step with a secret", Size: 1, LastUsed: hoursAgo(1), Unrepeatable: true},
	)
	janitor.wake(2)
	// A client without a budget leaves the last one in force.
	janitor.wake(0)
	if janitor.makeRound(t.Context()) {
		t.Error("the home is still over its budget")
	}
	if want := []string{"step with a secret", "old step", "keys", "garbage"}; !slices.Equal(cache.log, want) {
		t.Errorf("got %q, want %q", cache.log, want)
	}
}

func TestRoundsRepeatAtGrowingIntervalsWhileOverBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		janitor, cache := newTestJanitor(t, budget.Snapshot{ID: "running step", Size: 100, InUse: true})
		start := time.Now()
		go janitor.run(t.Context())
		janitor.wake(10)
		time.Sleep(10 * time.Second)
		// A client that leaves starts the intervals anew.
		janitor.wake(10)
		time.Sleep(3 * time.Second)

		cache.mu.Lock()
		defer cache.mu.Unlock()
		var got []float64
		for _, round := range cache.rounds {
			got = append(got, round.Sub(start).Seconds())
		}
		if want := []float64{0.5, 2, 4.5, 9, 10.5, 12}; !slices.Equal(got, want) {
			t.Errorf("the rounds were after %v seconds, want %v", got, want)
		}
	})
}

func TestADaemonThatStopsBeforeItsRoundStillDiscardsSecrets(t *testing.T) {
	janitor, cache := newTestJanitor(t, budget.Snapshot{ID: "secret", Unrepeatable: true}, budget.Snapshot{ID: "plain"})
	janitor.discardBeforeStop()
	if cache.log != nil {
		t.Errorf("with no round due, it does %q", cache.log)
	}

	janitor.wake(0)
	janitor.discardBeforeStop()
	if want := []string{"secret", "garbage"}; !slices.Equal(cache.log, want) {
		t.Errorf("got %q, want %q", cache.log, want)
	}
}
