package watch

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ingot-ci/ingot/internal/source"
)

// The tests run under synctest, whose clock moves only while all goroutines wait.

func everything(string) bool { return true }

// nextWatcher starts to watch a folder, as a run does.
func nextWatcher(t *testing.T, previous *Watcher, root string, files Files) *Watcher {
	t.Helper()
	tree, err := source.List(t.Context(), source.Options{Root: root, Unfiltered: true})
	if err != nil {
		t.Fatal(err)
	}
	return previous.Next(t.Context(), tree, files)
}

func write(t *testing.T, root, name, content string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(root, name), []byte(content), 0o644); err != nil {
		t.Error(err)
	}
}

func TestAwaitGathersABurstOfEdits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		root := t.TempDir()
		outside := t.TempDir()
		watcher := nextWatcher(t, nil, root, Read(filepath.Join(outside, "secrets.env")))
		go func() {
			write(t, root, "b", "")
			write(t, root, "ignored", "")
			time.Sleep(minPause + burstPause/2)
			write(t, root, "a", "")
			write(t, outside, "secrets.env", "A=1")
		}()

		got := watcher.Await(t.Context(), func(path string) bool { return path != "ignored" })
		want := []string{"a", "b", "secrets.env"}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestAwaitEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if got := nextWatcher(t, nil, t.TempDir(), nil).Await(ctx, everything); got != nil {
			t.Errorf("got %q", got)
		}
	})
}

func TestRunsThatEditTheSourceAreNoticedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		root := t.TempDir()
		var watcher *Watcher
		for run := range loopRepeats + 3 {
			watcher = nextWatcher(t, watcher, root, nil)
			write(t, root, "log", strconv.Itoa(run))
			watcher.Await(t.Context(), everything)
			if watcher.IsLooping() != (run == loopRepeats) {
				t.Errorf("after run %d, a loop is reported: %t", run, watcher.IsLooping())
			}
		}
	})
}
