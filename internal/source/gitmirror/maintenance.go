package gitmirror

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// The methods in this file are for the holder of the write lock. They ignore failures, which only leave a clone
// larger than it need be.

const (
	// retention is how long a commit is kept after it was last asked for, and a dependency's clone after its last use.
	retention  = 14 * 24 * time.Hour
	gcInterval = 7 * 24 * time.Hour
	// maxPacks is how many packs a clone may have before they are merged. Each fetch adds a pack, and each pack slows
	// every lookup.
	maxPacks = 32
)

// keptRef returns the ref that keeps an object from garbage collection. The name holds the day, because a packed ref
// has no time of its own.
func keptRef(id string, now time.Time) string {
	return "refs/kept/" + now.UTC().Format(time.DateOnly) + "/" + id
}

// removeLeftovers removes the locks and temporary files of a git that was killed.
func (c clone) removeLeftovers() {
	_ = filepath.WalkDir(c.dir, func(path string, entry fs.DirEntry, err error) error {
		// Each dependency's clone has its own lock, and may be in use.
		if err != nil || path == c.path(dependenciesFolder) {
			return fs.SkipDir
		}
		if c.isLeftover(path, entry) {
			os.Remove(path)
		}
		return nil
	})
}

func (c clone) isLeftover(path string, entry fs.DirEntry) bool {
	name := entry.Name()
	switch {
	case strings.HasSuffix(name, ".lock") && !entry.IsDir():
		return true
	case filepath.Dir(path) == c.path("objects/pack"):
		return strings.HasPrefix(name, "tmp_") || strings.HasPrefix(name, ".tmp-") || strings.HasSuffix(name, ".keep")
	default:
		return path == c.path("gc.pid") || path == c.path("packed-refs.new")
	}
}

// maintain collects garbage once in each gcInterval. In between, it only keeps the number of packs low.
func (c clone) maintain(ctx context.Context, now time.Time) {
	if !isMissingOrOlder(c.path(gcStampFile), now.Add(-gcInterval)) {
		c.mergePacks(ctx)
		return
	}

	_ = os.WriteFile(c.path(gcStampFile), nil, 0o600)
	cutoff := now.Add(-retention)
	c.removeUnusedDependencies(cutoff)
	c.deleteKeptRefs(ctx, cutoff)

	git := c.git()
	git.Config = []string{"repack.writeBitmaps=false"}
	_, _ = git.Output(ctx, "gc", "--quiet", "--prune=now")
}

// mergePacks merges the small packs, if the clone has too many.
func (c clone) mergePacks(ctx context.Context) {
	packs, _ := fs.Glob(os.DirFS(c.dir), "objects/pack/*.pack")
	if len(packs) <= maxPacks {
		return
	}
	_, _ = c.git().Output(ctx, "repack", "-d", "-n", "--quiet", "--geometric=2", "--no-write-bitmap-index")
	_, _ = c.git().Output(ctx, "pack-refs", "--all")
}

// removeUnusedDependencies removes the clones of submodules and includes that were last used before cutoff.
func (c clone) removeUnusedDependencies(cutoff time.Time) {
	dependencies, _ := os.ReadDir(c.path(dependenciesFolder))
	for _, dependency := range dependencies {
		dir := filepath.Join(c.dir, dependenciesFolder, dependency.Name())
		if isMissingOrOlder(filepath.Join(dir, lockFile), cutoff) {
			_ = os.RemoveAll(dir)
		}
	}
}

// deleteKeptRefs deletes the refs that keptRef has named on a day before cutoff. Their names sort by day.
func (c clone) deleteKeptRefs(ctx context.Context, cutoff time.Time) {
	refs, _ := c.git().Output(ctx, "for-each-ref", "--format=%(refname)", "refs/kept")
	var commands strings.Builder
	for line := range strings.Lines(refs) {
		if line < keptRef("", cutoff) {
			commands.WriteString("delete " + line)
		}
	}
	_, _ = c.git().WithInput(commands.String()).Output(ctx, "update-ref", "--stdin")
}

func isMissingOrOlder(path string, cutoff time.Time) bool {
	info, err := os.Stat(path)
	return err != nil || info.ModTime().Before(cutoff)
}
