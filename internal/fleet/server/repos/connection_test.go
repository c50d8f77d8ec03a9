package repos

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/forge"
)

func TestThePauseDoublesUpToItsBound(t *testing.T) {
	var pauses []time.Duration
	for _, failures := range []int{0, 1, 2, 3, 5, 6, 7, 100_000} {
		pauses = append(pauses, RetryAfter(errors.New("the forge is away"), failures, 30*time.Second))
	}
	const want = "[1s 1s 2s 4s 16s 30s 30s 30s]"
	if got := fmt.Sprint(pauses); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestThePauseLastsUntilTheTimeThatAForgeNames(t *testing.T) {
	for wait, want := range map[time.Duration]time.Duration{-time.Minute: time.Second, 48 * time.Hour: time.Hour} {
		if got := RetryAfter(&forge.RateLimitError{Until: time.Now().Add(wait)}, 3, 30*time.Second); got != want {
			t.Errorf("a wait of %s gives a pause of %s, want %s", wait, got, want)
		}
	}
}
