package gitcmd

import (
	"testing"
	"time"
)

var ErrTimeout = errTimeout

// SetSilenceLimit changes silenceLimit for the rest of a test.
func SetSilenceLimit(t *testing.T, limit time.Duration) {
	usual := silenceLimit
	t.Cleanup(func() { silenceLimit = usual })
	silenceLimit = limit
}
