package gitrepo

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	// keepFor is how long a commit outlasts its branch, or another repository's store its last use.
	keepFor   = 14 * 24 * time.Hour
	tidyEvery = 7 * 24 * time.Hour
	// Each fetch adds a pack, and each pack slows every lookup.
	packLimit = 32
)

// keptRef has the day in its name, as a packed ref has no time of its own.
func keptRef(id string, now time.Time) string {
	return "refs/kept/" + now.UTC().Format(time.DateOnly) + "/" + id
}

// sweep removes what a killed git left. It is for the writer, who knows that no other is at work.
func (s store) sweep() {
	_ = filepath.WalkDir(s.dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == s.path(othersFolder) {
			return fs.SkipDir
		}
		base := entry.Name()
		inPacks := filepath.Dir(name) == s.path("objects/pack")
		if strings.HasSuffix(base, ".lock") && !entry.IsDir() ||
			name == s.path("gc.pid") || name == s.path("packed-refs.new") ||
			inPacks && (strings.HasPrefix(base, "tmp_") ||
				strings.HasPrefix(base, ".tmp-") || strings.HasSuffix(base, ".keep")) {
			os.Remove(name)
		}
		return nil
	})
}

// tidy is for the writer. If it fails, the store is only larger than it need be.
func (s store) tidy(ctx context.Context, now time.Time) {
	g := s.local()
	if !olderThan(s.path(tidiedFile), now.Add(-tidyEvery)) {
		if packs, _ := fs.Glob(os.DirFS(s.dir), "objects/pack/*.pack"); len(packs) > packLimit {
			_, _ = g.output(ctx, "repack", "-d", "-n", "--quiet", "--geometric=2", "--no-write-bitmap-index")
			_, _ = g.output(ctx, "pack-refs", "--all")
		}
		return
	}
	_ = os.WriteFile(s.path(tidiedFile), nil, 0o600)
	others, _ := os.ReadDir(s.path(othersFolder))
	for _, other := range others {
		if dir := filepath.Join(s.dir, othersFolder, other.Name()); olderThan(filepath.Join(dir, turnFile),
			now.Add(-keepFor)) {
			_ = os.RemoveAll(dir)
		}
	}
	kept, _ := g.output(ctx, "for-each-ref", "--format=%(refname)", "refs/kept")
	var deletions strings.Builder
	for line := range strings.Lines(kept) {
		if line < keptRef("", now.Add(-keepFor)) {
			deletions.WriteString("delete " + line)
		}
	}
	_, _ = g.withInput(deletions.String()).output(ctx, "update-ref", "--stdin")
	g.config = []string{"repack.writeBitmaps=false"}
	_, _ = g.output(ctx, "gc", "--quiet", "--prune=now")
}

// olderThan holds for a file that is missing, too.
func olderThan(name string, limit time.Time) bool {
	info, err := os.Stat(name)
	return err != nil || info.ModTime().Before(limit)
}
