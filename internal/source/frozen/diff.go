package frozen

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/source"
)

// comparison is how a set differs from the listing of a base.
type comparison struct {
	changes []source.Change
	// changed holds the files of the set that are new or changed.
	changed source.Set
}

type comparisonKey struct {
	listing, set digest.Digest
}

// compare compares files, whose digest is set, with a stored listing. An empty digest stands for a listing of no files.
// It reports false if the listing is missing or damaged.
func (s *Store) compare(listing digest.Digest, files source.Set, set digest.Digest) (comparison, bool) {
	key := comparisonKey{listing: listing, set: set}
	if known, found := s.compared[key]; found {
		return known, true
	}

	var data []byte
	if listing != "" {
		var err error
		data, err = s.blobs.Get(listing)
		if err != nil {
			return comparison{}, false
		}
	}
	changes, changed, err := s.tree.Compare(data, files)
	if err != nil {
		return comparison{}, false
	}
	s.compared[key] = comparison{changes: changes, changed: changed}
	return s.compared[key], true
}

// Diff returns how the given files differ from an earlier set, in the order of paths. An empty digest stands for a set
// of no files. The result known is false if the store no longer has what the comparison needs.
func (s *Store) Diff(
	ctx context.Context,
	earlier digest.Digest,
	files source.Set,
) (changes []source.Change, known bool) {
	set, err := s.tree.Digest(ctx, files)
	if err != nil {
		return nil, false
	}
	if set == earlier {
		return nil, true
	}

	snapshot := &Snapshot{}
	if earlier != "" {
		snapshot = s.load(earlier)
	}
	if snapshot == nil {
		return nil, false
	}

	// The store has a listing only of the earlier set's base.
	fromBase, ok := s.compare(snapshot.Listing.Digest, files, set)
	if !ok {
		return nil, false
	}
	if len(snapshot.Changes) == 0 {
		return fromBase.changes, true
	}
	return changesBetween(snapshot.Changes, fromBase.changes), true
}

// changesBetween returns the changes from one set to another, given the changes from a common base to each of them.
func changesBetween(baseToEarlier, baseToLater []source.Change) []source.Change {
	// First go back from the earlier set to the base.
	byPath := map[string]source.Change{}
	for _, change := range baseToEarlier {
		byPath[change.Path] = source.Change{Path: change.Path, Before: change.After, After: change.Before}
	}

	// Then go on from the base to the later set.
	for _, change := range baseToLater {
		if back, found := byPath[change.Path]; found {
			change.Before = back.Before
		}
		if change.Before == change.After {
			delete(byPath, change.Path)
		} else {
			byPath[change.Path] = change
		}
	}

	comparePaths := func(a, b source.Change) int { return strings.Compare(a.Path, b.Path) }
	return slices.SortedFunc(maps.Values(byPath), comparePaths)
}
