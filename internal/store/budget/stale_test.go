package budget

import (
	"testing"
	"time"
)

func TestAClockThatIsYearsAheadMakesNothingStale(t *testing.T) {
	policy := Policy{UnusedFor: 7 * 24 * time.Hour}
	lastUse := time.Now().AddDate(-10, 0, 0)
	if policy.IsStale(lastUse.AddDate(0, 0, -6), lastUse) || !policy.IsStale(lastUse.AddDate(0, 0, -8), lastUse) {
		t.Error("ages do not count from the last use")
	}
	if idle := time.Now().AddDate(0, -1, 0); !policy.IsStale(idle, idle) {
		t.Error("a cache that has been idle for a month stays")
	}
}
