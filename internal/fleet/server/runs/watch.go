package runs

import (
	"context"
	"encoding/json"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/topic"
)

const (
	// versionLength is how many digits of a state's hash are its version.
	versionLength = 16
	// pausePerRead is Watch's pause between reads, as a multiple of the duration of the last read.
	pausePerRead = 10
)

// Watch calls read until the state that it returns has another version than the caller has seen, or for api.MaxWait. It
// returns the last state and its version. read checks the caller's rights, so a watch ends when the caller loses them.
func Watch[State any](
	ctx context.Context, db *database.DB, request api.WatchRequest, read func() (State, error),
) (State, string, error) {
	changed, unsubscribe := db.Subscribe(topic.Events(request.Run))
	defer unsubscribe()
	deadline := time.Now().Add(api.MaxWait)
	for {
		began := time.Now()
		state, err := read()
		if err != nil {
			return state, "", err
		}
		data, err := json.Marshal(state)
		if err != nil {
			return state, "", err
		}
		version := digest.FromBytes(data).Encoded()[:versionLength]
		if version != request.Seen || time.Now().After(deadline) {
			return state, version, nil
		}

		// Each line that any job prints is a change, so without a pause, watching clients could starve agents of the
		// database.
		time.Sleep(min(max(api.FollowPause, pausePerRead*time.Since(began)), time.Second))
		select {
		case <-ctx.Done():
			return state, "", ctx.Err()
		case <-changed:
		case <-time.After(time.Second):
		}
	}
}
