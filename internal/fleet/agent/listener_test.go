package agent

import (
	"testing"
	"time"

	"github.com/ingot-ci/ingot/internal/home"
)

func TestPauseDoublesWithEachBreakdownInARow(t *testing.T) {
	l, err := newListener(Options{Home: home.At(t.TempDir()), Servers: "https://server.invalid"})
	if err != nil {
		t.Fatal(err)
	}
	checkPause := func(want time.Duration) {
		t.Helper()
		before := time.Now()
		l.noteExit(workerExit{brokeDown: true})
		if l.pausedUntil.Before(before.Add(want)) || l.pausedUntil.After(time.Now().Add(want)) {
			t.Errorf("the pause lasts %v, want %v", l.pausedUntil.Sub(before), want)
		}
	}

	for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 32, 64, 128, 256, 256} {
		checkPause(seconds * time.Second)
	}

	l.noteExit(workerExit{brokeDown: false})
	checkPause(time.Second)
}
