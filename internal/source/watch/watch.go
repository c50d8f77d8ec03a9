// Package watch waits for an edit of the source. It polls by listing the files again and again, and so sees exactly
// what a run would see, on any filesystem and for any number of files.
package watch

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ingot-ci/ingot/internal/source"
)

const (
	minPause = 150 * time.Millisecond
	// pauseFactor is the pause between polls as a multiple of one poll's duration. It keeps a large source from being
	// polled more than a tenth of the time.
	pauseFactor = 9

	// A checkout or a formatter writes many files. So after an edit, Await polls every burstPause until a poll finds
	// nothing new, but for no longer than maxBurst.
	burstPause = 50 * time.Millisecond
	maxBurst   = 2 * time.Second

	// loopRepeats is how many runs in a row must be followed at once by the same edit before the runs are assumed to
	// cause it.
	loopRepeats = 5

	maxFileSize = 1 << 20
)

// Files maps absolute paths to contents. It holds files that are watched whether or not they are source.
type Files map[string]string

// Read returns the present content of the given files.
func Read(paths ...string) Files {
	files := Files{}
	for _, path := range paths {
		files[path] = readFile(path)
	}
	return files
}

// readFile returns "" for a file that is missing, too large or not a regular file.
func readFile(path string) string {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxFileSize {
		return ""
	}
	data, _ := os.ReadFile(path)
	return string(data)
}

// Watcher waits for the edit that follows one run. It holds the source as it last saw it.
type Watcher struct {
	tree  *source.Tree
	files Files
	// lastEdit is what Await last returned. repeats counts how often in a row Await has found those same paths again
	// at its first poll.
	lastEdit []string
	repeats  int
}

// Next returns the Watcher for the next run. For the first run, w is nil. The new Watcher starts from the listing that
// the run is about to use, so that no edit can fall between the run's listing and the Watcher's.
func (w *Watcher) Next(ctx context.Context, tree *source.Tree, files Files) *Watcher {
	hashAll(ctx, tree)
	next := &Watcher{tree: tree.Copy(), files: files}
	if w != nil {
		next.lastEdit = w.lastEdit
		next.repeats = w.repeats
	}
	return next
}

// hashAll ignores errors, because a file without a hash is compared by its stat.
func hashAll(ctx context.Context, tree *source.Tree) {
	_, _ = tree.Digest(ctx, tree.All())
}

// IsLooping reports whether the runs seem to start one another: the same files have changed right at the start of
// several runs in a row. It is true for only one run of such a series, so that the caller warns once.
func (w *Watcher) IsLooping() bool { return w.repeats == loopRepeats }

// Await waits for an edit, and then for the edits to pause. It returns the paths that have changed, sorted, or nil if
// the context ends first. It ignores the source files for which matters is false.
func (w *Watcher) Await(ctx context.Context, matters func(path string) bool) []string {
	pause := minPause
	for polls := 1; ; polls++ {
		if !sleep(ctx, pause) {
			return nil
		}
		began := time.Now()
		paths := w.poll(ctx, matters)
		if len(paths) == 0 {
			pause = max(minPause, pauseFactor*time.Since(began))
			continue
		}

		later, ok := w.awaitEndOfBurst(ctx, matters, began)
		if !ok {
			return nil
		}
		paths = append(paths, later...)
		slices.Sort(paths)
		paths = slices.Compact(paths)
		w.recordEdit(paths, polls == 1)
		return paths
	}
}

// awaitEndOfBurst returns the further paths that change in a burst of edits. It reports false if the context ends.
func (w *Watcher) awaitEndOfBurst(ctx context.Context, matters func(string) bool, began time.Time) ([]string, bool) {
	var paths []string
	for time.Since(began) < maxBurst {
		if !sleep(ctx, burstPause) {
			return nil, false
		}
		changed := w.poll(ctx, matters)
		if len(changed) == 0 {
			break
		}
		paths = append(paths, changed...)
	}
	return paths, true
}

func (w *Watcher) recordEdit(paths []string, atFirstPoll bool) {
	if atFirstPoll && slices.Equal(paths, w.lastEdit) {
		w.repeats++
	} else {
		w.repeats = 0
	}
	w.lastEdit = paths
}

// poll returns the paths that have changed since the last poll. One of the Files appears by its base name.
func (w *Watcher) poll(ctx context.Context, matters func(string) bool) []string {
	var changed []string
	// If the source cannot be listed now, as in the middle of a rebase, a later poll finds the changes.
	if tree, err := w.tree.Relist(ctx); err == nil {
		hashAll(ctx, tree)
		changed = slices.DeleteFunc(tree.ChangedSince(w.tree), func(path string) bool { return !matters(path) })
		w.tree = tree
	}

	for path, before := range w.files {
		now := readFile(path)
		if now != before {
			w.files[path] = now
			changed = append(changed, filepath.Base(path))
		}
	}
	return changed
}

// sleep reports false if the context ends before the pause does.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pause):
		return true
	}
}
