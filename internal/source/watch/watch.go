// Package watch waits for an edit of the source. It lists the files again and
// again, and so sees just what a run would, on any filesystem and at any size.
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
	shortestPause = 150 * time.Millisecond
	// pauseFactor keeps watching to about a tenth of the time.
	pauseFactor = 9
	// A checkout or a formatter writes many files. Await waits for their end, but not for ever.
	quiet, patience = 50 * time.Millisecond, 2 * time.Second
)

// Files holds the content of files that count whether or not they are source.
type Files map[string]string

// Read returns the present content of some files. A missing one is empty.
func Read(paths ...string) Files {
	files := Files{}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() <= 1<<20 {
			data, _ := os.ReadFile(path)
			files[path] = string(data)
		} else {
			files[path] = ""
		}
	}
	return files
}

// Watcher knows the source as it last saw it.
type Watcher struct {
	tree  *source.Tree
	files Files
	// last is what Await last returned. repeats counts how often it has done so at its first look.
	last    []string
	repeats int
}

// Next returns the successor of a Watcher, which may be nil. It starts from the
// listing that a run is about to use, so that no edit can fall between the two.
func (w *Watcher) Next(ctx context.Context, tree *source.Tree, files Files) *Watcher {
	// A file that cannot be hashed is compared by its stat.
	_, _ = tree.Digest(ctx, tree.All())
	next := &Watcher{tree: tree.Copy(), files: files}
	if w != nil {
		next.last = w.last
		next.repeats = w.repeats
	}
	return next
}

// Echoes is true, once, when the same files have changed right at the start of several runs in a row.
func (w *Watcher) Echoes() bool { return w.repeats == 5 }

// Await returns the paths that have changed, once the edits have paused, or nil if the context ends.
// It passes over source files that do not matter.
func (w *Watcher) Await(ctx context.Context, matters func(path string) bool) (paths []string) {
	var first time.Time
	for pause, idleLooks := shortestPause, 0; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		began := time.Now()
		changed := w.look(ctx, matters)
		pause = max(shortestPause, pauseFactor*time.Since(began))
		if len(paths) == 0 {
			first = began
		}
		paths = append(paths, changed...)
		if len(changed) > 0 && time.Since(first) < patience {
			pause = quiet
		} else if len(paths) > 0 {
			slices.Sort(paths)
			paths = slices.Compact(paths)
			w.repeats = w.repeats + 1
			if idleLooks > 0 || !slices.Equal(paths, w.last) {
				w.repeats = 0
			}
			w.last = paths
			return paths
		} else {
			idleLooks++
		}
	}
}

func (w *Watcher) look(ctx context.Context, matters func(string) bool) (changed []string) {
	// What cannot be listed now, as in the middle of a rebase, can be later.
	if tree, err := w.tree.Again(ctx); err == nil {
		_, _ = tree.Digest(ctx, tree.All())
		changed = slices.DeleteFunc(tree.ChangedSince(w.tree), func(path string) bool { return !matters(path) })
		w.tree = tree
	}
	for path, content := range w.files {
		w.files[path] = Read(path)[path]
		if w.files[path] != content {
			changed = append(changed, filepath.Base(path))
		}
	}
	return changed
}
