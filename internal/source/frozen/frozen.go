// Package frozen puts sets of source files into the store. A set that is much
// like an earlier one becomes that one's archive, its base, and what differs.
// BuildKit has the base unpacked already, so an edit costs only its own size.
package frozen

import (
	"bytes"
	"context"
	"encoding/gob"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

const (
	listingMediaType  = "application/vnd.ingot.source-listing.v1"
	snapshotMediaType = "application/vnd.ingot.snapshot.v1+gob"

	// Costs are in bytes of content. layerCost is that of one more layer in BuildKit.
	layerCost   = 256 << 10
	removalCost = 128 << 10
	// maxRemoved keeps a definition small.
	maxRemoved = 500
)

// Snapshot is a set of files in the store.
type Snapshot struct {
	// Set is the digest of the files.
	Set digest.Digest
	// Base is an archive, and Listing says what is in it.
	Base, Listing ocispec.Descriptor
	// Changes is how the set differs from the base, if it does. To get it,
	// remove Removed from the base, and unpack Patch, if any, over it.
	Changes []source.Change
	Removed []string
	Patch   *ocispec.Descriptor
}

// Files leaves out what only comparing needs.
func (s *Snapshot) Files() archive.Files {
	files := archive.Files{Base: s.Base.Digest, Removed: s.Removed}
	if s.Patch != nil {
		files.Patch = s.Patch.Digest
	}
	return files
}

func (s *Snapshot) blobs() []ocispec.Descriptor {
	if s.Patch == nil {
		return []ocispec.Descriptor{s.Base, s.Listing}
	}
	return []ocispec.Descriptor{s.Base, s.Listing, *s.Patch}
}

// lineage is the successive sets of one selection of files.
type lineage struct {
	Base digest.Digest `json:"base"`
	// Spent is the cost of all patches to that base.
	Spent int64 `json:"spent"`
}

// Store freezes the sets of one Tree. It is not safe for concurrent use.
type Store struct {
	blobs     *cas.Store
	tree      *source.Tree
	snapshots cas.Table[digest.Digest]
	lineages  cas.Table[lineage]
	loaded    map[digest.Digest]*Snapshot
	compared  map[[2]digest.Digest]comparison
}

// New returns the Store of a Tree.
func New(blobs *cas.Store, tree *source.Tree) *Store {
	return &Store{
		blobs:     blobs,
		tree:      tree,
		loaded:    map[digest.Digest]*Snapshot{},
		compared:  map[[2]digest.Digest]comparison{},
		snapshots: cas.NewTable[digest.Digest](blobs, "snapshot.v1"),
		lineages:  cas.NewTable[lineage](blobs, "lineage.v1"),
	}
}

// load returns nil for a set that was never frozen, or has been evicted.
func (s *Store) load(set digest.Digest) *Snapshot {
	snapshot, known := s.loaded[set]
	if !known {
		if blob, found := s.snapshots.Get(set.String()); found {
			if data, err := s.blobs.Get(blob); err != nil ||
				gob.NewDecoder(bytes.NewReader(data)).Decode(&snapshot) != nil || snapshot.Set != set {
				snapshot = nil
			}
		}
		s.loaded[set] = snapshot
	}
	return snapshot
}

// whole returns a snapshot only if all its blobs are there.
func (s *Store) whole(set digest.Digest) *Snapshot {
	if snapshot := s.load(set); snapshot != nil && s.blobs.Keep(snapshot.blobs()...) {
		return snapshot
	}
	return nil
}

// Keep counts as a use of what Diff needs to know of a set.
func (s *Store) Keep(set digest.Digest) {
	if _, known := s.loaded[set]; !known && s.load(set) != nil {
		s.blobs.Keep(s.load(set).Listing)
	}
}

// Freeze makes sure that the store has a set. Sets that are likely to be alike
// have the same family. A set keeps the form that it first got, as BuildKit
// finds a cached step only on top of the same archives.
func (s *Store) Freeze(ctx context.Context, files source.Set, family string) (*Snapshot, error) {
	set, err := s.tree.Digest(ctx, files)
	if err != nil {
		return nil, err
	}
	if snapshot := s.whole(set); snapshot != nil {
		return snapshot, nil
	}
	line, _ := s.lineages.Get(family)
	snapshot, err := s.patch(ctx, files, set, &line)
	if snapshot == nil && err == nil {
		snapshot = &Snapshot{Set: set}
		line = lineage{Base: set}
		snapshot.Base, err = s.blobs.Write(archive.MediaType,
			func(w io.Writer) error { return s.tree.Pack(ctx, files, w) })
		if err == nil {
			snapshot.Listing, err = s.blobs.Write(listingMediaType,
				func(w io.Writer) error { return s.tree.WriteListing(files, w) })
		}
	}
	if err != nil {
		return nil, err
	}
	blob, err := s.blobs.Write(snapshotMediaType, func(w io.Writer) error { return gob.NewEncoder(w).Encode(snapshot) })
	if err == nil {
		err = s.snapshots.Set(set.String(), blob.Digest)
	}
	s.loaded[set] = snapshot
	if err != nil {
		return nil, err
	}
	return snapshot, s.lineages.Set(family, line)
}

// patch returns nil where a new base is the better choice. That is so once the
// patches have cost as much as it would, which at worst doubles the least cost.
func (s *Store) patch(ctx context.Context, files source.Set, set digest.Digest, line *lineage) (*Snapshot, error) {
	full := s.tree.Cost(files)
	base := s.whole(line.Base)
	if base == nil || len(base.Changes) > 0 || full < 2*layerCost {
		return nil, nil
	}
	differences, known := s.compare(base.Listing.Digest, files, set)
	removed := s.removals(differences.changes, files)
	cost := s.tree.Cost(differences.changed) + removalCost*int64(len(removed))
	// LLB holds only UTF-8.
	unspeakable := slices.ContainsFunc(removed, func(name string) bool { return !utf8.ValidString(name) })
	line.Spent += cost
	if !known || unspeakable || len(removed) > maxRemoved || 2*cost > full || line.Spent > full {
		return nil, nil
	}
	snapshot := &Snapshot{
		Set:     set,
		Base:    base.Base,
		Listing: base.Listing,
		Changes: differences.changes,
		Removed: removed,
	}
	// BuildKit would take an archive of nothing for a plain file.
	if len(differences.changed) == 0 &&
		!slices.ContainsFunc(removed, func(name string) bool { return strings.Contains(name, "/") }) {
		return snapshot, nil
	}
	// A removal would otherwise leave the present as its folder's mtime.
	patch, err := s.blobs.Write(archive.MediaType,
		func(w io.Writer) error { return s.tree.Pack(ctx, differences.changed, w, removed...) })
	snapshot.Patch = &patch
	return snapshot, err
}

// removals returns for each file that is gone the highest folder that went with it, or else the file.
func (s *Store) removals(changes []source.Change, files source.Set) []string {
	var removed []string
	for _, change := range changes {
		if change.After != (source.Version{}) {
			continue
		}
		name := change.Path
		for end := 0; end < len(name); end++ {
			if name[end] == '/' && !s.tree.HasFolder(files, name[:end]) {
				name = name[:end]
			}
		}
		removed = append(removed, name)
	}
	slices.Sort(removed)
	return slices.Compact(removed)
}
