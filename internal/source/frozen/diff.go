package frozen

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/source"
)

// comparison is how a set differs from a base.
type comparison struct {
	changes []source.Change
	changed source.Set
}

// compare takes an empty listing for one of no files.
func (s *Store) compare(listing digest.Digest, files source.Set, set digest.Digest) (c comparison, known bool) {
	pair := [2]digest.Digest{listing, set}
	c, known = s.compared[pair]
	if known {
		return c, true
	}
	var data []byte
	var err error
	if listing != "" {
		data, err = s.blobs.Get(listing)
	}
	if err == nil {
		c.changes, c.changed, err = s.tree.Compare(data, files)
	}
	if err == nil {
		s.compared[pair] = c
	}
	return c, err == nil
}

// Diff returns how some files differ from an earlier set, in order, if the
// store still knows that set. An empty digest stands for no files.
func (s *Store) Diff(
	ctx context.Context,
	earlier digest.Digest,
	files source.Set,
) (changes []source.Change, known bool) {
	set, err := s.tree.Digest(ctx, files)
	if err != nil || set == earlier {
		return nil, err == nil
	}
	snapshot := &Snapshot{}
	if earlier != "" {
		snapshot = s.load(earlier)
		if snapshot == nil {
			return nil, false
		}
	}
	fromBase, known := s.compare(snapshot.Listing.Digest, files, set)
	if !known || len(snapshot.Changes) == 0 {
		return fromBase.changes, known
	}
	// Back from the earlier set to its base, and from there to the present.
	byPath := map[string]source.Change{}
	for _, change := range snapshot.Changes {
		byPath[change.Path] = source.Change{Path: change.Path, Before: change.After, After: change.Before}
	}
	for _, change := range fromBase.changes {
		if back, found := byPath[change.Path]; found {
			change.Before = back.Before
		}
		byPath[change.Path] = change
		if change.Before == change.After {
			delete(byPath, change.Path)
		}
	}
	return slices.SortedFunc(maps.Values(byPath),
		func(a, b source.Change) int { return strings.Compare(a.Path, b.Path) }), true
}
