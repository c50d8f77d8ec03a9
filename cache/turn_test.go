package cache

import (
	"testing"
	"time"

	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

func TestTurnsGoByArrivalAndNotByTheClock(t *testing.T) {
	store, err := cas.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	c := New(store, Namespace{Project: "shop", Scope: Trusted})
	arrive := func(at time.Time) Arrival {
		arrival, err := c.Arrive(t.Context(), history.NewID(at))
		if err != nil {
			t.Fatal(err)
		}
		return arrival
	}
	overtaker := func(arrival Arrival) string {
		release, newer, err := c.HoldGroup(t.Context(), "production", func() Arrival { return arrival }, cas.Claim{})
		if err != nil {
			t.Fatal(err)
		}
		if newer == "" {
			release()
		}
		return newer
	}
	ahead := arrive(time.Now().AddDate(1, 0, 0))
	later := arrive(time.Now())
	for _, arrival := range []Arrival{ahead, later, later} {
		if newer := overtaker(arrival); newer != "" {
			t.Errorf("run %s has given way to %s", arrival.Run, newer)
		}
	}
	if newer := overtaker(ahead); newer != later.Run {
		t.Errorf("the earlier run has given way to %q", newer)
	}
}
