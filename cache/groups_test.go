package cache

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

func arrive(t *testing.T, c *Cache, run string) Arrival {
	t.Helper()
	arrival, err := c.Arrive(t.Context(), run)
	must(t, err)
	return arrival
}

// tryHold is HoldGroup, except that it fails with context.Canceled where that would wait.
func tryHold(t *testing.T, c *Cache, group string, arrival Arrival) (release func(), newer string, err error) {
	ctx, stopWaiting := context.WithCancel(t.Context())
	defer stopWaiting()
	claim := cas.Claim{Waiting: func(cas.Holder) { stopWaiting() }}
	return c.HoldGroup(ctx, group, func() Arrival { return arrival }, claim)
}

func TestGroupsGoByArrivalAndNotByTheClock(t *testing.T) {
	c := New(newStore(t), trustedShop)
	overtakerOf := func(arrival Arrival) string {
		release, newer, err := tryHold(t, c, "production", arrival)
		must(t, err)
		if newer == "" {
			release()
		}
		return newer
	}

	withFastClock := arrive(t, c, history.NewID(time.Now().AddDate(1, 0, 0)))
	later := arrive(t, c, history.NewID(time.Now()))
	for _, arrival := range []Arrival{withFastClock, later, later} {
		if newer := overtakerOf(arrival); newer != "" {
			t.Errorf("run %s has given way to %s", arrival.Run, newer)
		}
	}
	if newer := overtakerOf(withFastClock); newer != later.Run {
		t.Errorf("the earlier run has given way to %q", newer)
	}
}

func TestScopesShareTheirGroups(t *testing.T) {
	store := newStore(t)
	trusted := New(store, trustedShop)
	branch := New(store, Namespace{Project: "shop", Scope: Branch})
	older := arrive(t, trusted, "older")
	release, _, err := tryHold(t, branch, "production", arrive(t, branch, "newer"))
	must(t, err)

	if _, _, err := tryHold(t, trusted, "production", older); !errors.Is(err, context.Canceled) {
		t.Errorf("a job does not wait for a group that is held: %v", err)
	}
	releaseOther, newer, err := tryHold(t, trusted, "staging", older)
	if err != nil || newer != "" {
		t.Fatalf("another group is taken too: %v, or was had by %q", err, newer)
	}
	releaseOther()

	release()
	_, newer, err = tryHold(t, trusted, "production", older)
	if err != nil || newer != "newer" {
		t.Errorf("the older run has given way to %q: %v", newer, err)
	}
}

func TestForksHaveConcurrencyGroupsOfTheirOwn(t *testing.T) {
	store := newStore(t)
	namespaces := []Namespace{trustedShop, forkOfShop("one"), forkOfShop("two")}
	arrivals := make([]Arrival, len(namespaces))
	for i, namespace := range namespaces {
		arrivals[i] = arrive(t, New(store, namespace), namespace.ScopeName())
	}

	// The newest run takes the group first, and no run releases it.
	for i := len(namespaces) - 1; i >= 0; i-- {
		release, newer, err := tryHold(t, New(store, namespaces[i]), "site", arrivals[i])
		if err != nil || newer != "" {
			t.Fatalf("%v has to wait: %v, or has been overtaken by %q", namespaces[i], err, newer)
		}
		t.Cleanup(release)
	}
}

func TestAPassCountsOnlyForTheSameRunRequestAndJob(t *testing.T) {
	c := New(newStore(t), trustedShop)
	request := Request{Folder: "/shop", Parameters: map[string]string{"target": "eu"}}
	c.NotePass("run", request, "deploy")
	if !c.HasPassed("run", request, "deploy") {
		t.Error("the pass is not found")
	}
	if c.HasPassed("another run", request, "deploy") || c.HasPassed("run", request, "another job") {
		t.Error("the pass counts for another run or job")
	}

	others := []Request{
		{Folder: "/copy", Parameters: request.Parameters},
		{Folder: "/shop", Parameters: map[string]string{"target": "us"}},
		{Folder: "/shop", Vars: request.Parameters},
		{Folder: "/shop", Parameters: request.Parameters, Push: true},
		{Folder: "/shop", Parameters: request.Parameters, Platform: "linux/arm64"},
	}
	for _, other := range others {
		if c.HasPassed("run", other, "deploy") {
			t.Errorf("the pass counts for %+v", other)
		}
	}
}
