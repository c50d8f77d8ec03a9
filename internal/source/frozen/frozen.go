// Package frozen puts sets of source files into the store, as archives that later edits cannot change.
//
// A set that is much like an earlier one is stored as the earlier one's archive, called its base, with a list of
// removals and a patch. BuildKit has the base unpacked already, so an edit costs only its own size.
package frozen

import (
	"bytes"
	"context"
	"encoding/gob"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

const (
	listingMediaType  = "application/vnd.ingot.source-listing.v1"
	snapshotMediaType = "application/vnd.ingot.snapshot.v1+gob"
)

// Snapshot describes a set of files in the store. It is stored with gob, so its fields must keep their names.
type Snapshot struct {
	// Set is the digest of the files.
	Set digest.Digest
	// Base is an archive, and Listing lists the files in that archive.
	Base, Listing ocispec.Descriptor
	// Changes says how the set differs from the base. It is empty for a set that is its own base.
	Changes []source.Change
	// Removed and Patch turn the base into the set: first remove those paths, and then unpack the patch, unless it is
	// nil. Removed is sorted.
	Removed []string
	Patch   *ocispec.Descriptor
}

// Files returns the part of the snapshot that is needed to unpack it.
func (s *Snapshot) Files() archive.Files {
	files := archive.Files{Base: s.Base.Digest, Removed: s.Removed}
	if s.Patch != nil {
		files.Patch = s.Patch.Digest
	}
	return files
}

func (s *Snapshot) blobs() []ocispec.Descriptor {
	blobs := []ocispec.Descriptor{s.Base, s.Listing}
	if s.Patch != nil {
		blobs = append(blobs, *s.Patch)
	}
	return blobs
}

// familyBase is the current base of a family. A family is the sets that one selection of files gives over time.
type familyBase struct {
	// Set is the digest of the set whose archive is the base.
	Set digest.Digest `json:"base"`
	// PatchCost is the cost of all patches to that base so far.
	PatchCost int64 `json:"spent"`
}

// Store freezes the sets of one Tree. It is not safe for concurrent use.
type Store struct {
	blobs *cas.Store
	tree  *source.Tree
	// snapshots maps the digest of a set to the blob of its Snapshot.
	snapshots cas.Table[digest.Digest]
	// families maps the name of a family to its base.
	families cas.Table[familyBase]

	// loaded and compared remember the results of load and compare. loaded holds nil for a set that the store lacks.
	loaded   map[digest.Digest]*Snapshot
	compared map[comparisonKey]comparison
}

// New returns a Store that puts the sets of a Tree into blobs.
func New(blobs *cas.Store, tree *source.Tree) *Store {
	return &Store{
		blobs:     blobs,
		tree:      tree,
		snapshots: cas.NewTable[digest.Digest](blobs, "snapshot.v1"),
		families:  cas.NewTable[familyBase](blobs, "lineage.v1"),
		loaded:    map[digest.Digest]*Snapshot{},
		compared:  map[comparisonKey]comparison{},
	}
}

// Freeze stores a set of files, unless the store already has it. Sets that are likely to be alike should have the same
// family. A set keeps the base and patch that it first got, since BuildKit finds a cached step only on top of the same
// archives.
func (s *Store) Freeze(ctx context.Context, files source.Set, family string) (*Snapshot, error) {
	set, err := s.tree.Digest(ctx, files)
	if err != nil {
		return nil, err
	}
	if snapshot := s.loadComplete(set); snapshot != nil {
		return snapshot, nil
	}

	var snapshot *Snapshot
	base, _ := s.families.Get(family)
	if patch := s.planPatch(base, files, set); patch != nil {
		base.PatchCost += patch.cost
		snapshot, err = s.writePatch(ctx, patch, set)
	} else {
		base = familyBase{Set: set}
		snapshot, err = s.writeBase(ctx, files, set)
	}
	if err != nil {
		return nil, err
	}

	if err := s.save(snapshot); err != nil {
		return nil, err
	}
	return snapshot, s.families.Set(family, base)
}

// writeBase stores all files of a set in one archive.
func (s *Store) writeBase(ctx context.Context, files source.Set, set digest.Digest) (*Snapshot, error) {
	base, err := s.blobs.Write(archive.MediaType, func(w io.Writer) error { return s.tree.Pack(ctx, files, w) })
	if err != nil {
		return nil, err
	}
	listing, err := s.blobs.Write(listingMediaType, func(w io.Writer) error { return s.tree.WriteListing(files, w) })
	if err != nil {
		return nil, err
	}
	return &Snapshot{Set: set, Base: base, Listing: listing}, nil
}

func (s *Store) save(snapshot *Snapshot) error {
	s.loaded[snapshot.Set] = snapshot
	blob, err := s.blobs.Write(snapshotMediaType, func(w io.Writer) error { return gob.NewEncoder(w).Encode(snapshot) })
	if err != nil {
		return err
	}
	return s.snapshots.Set(snapshot.Set.String(), blob.Digest)
}

// load returns the snapshot of a set, or nil if the set was never frozen or its snapshot has been evicted.
func (s *Store) load(set digest.Digest) *Snapshot {
	snapshot, known := s.loaded[set]
	if !known {
		snapshot = s.read(set)
		s.loaded[set] = snapshot
	}
	return snapshot
}

// read is like load, but does not cache its result. A damaged snapshot counts as missing.
func (s *Store) read(set digest.Digest) *Snapshot {
	blob, found := s.snapshots.Get(set.String())
	if !found {
		return nil
	}
	data, err := s.blobs.Get(blob)
	if err != nil {
		return nil
	}
	var snapshot Snapshot
	err = gob.NewDecoder(bytes.NewReader(data)).Decode(&snapshot)
	if err != nil || snapshot.Set != set {
		return nil
	}
	return &snapshot
}

// loadComplete is like load, but returns nil unless the store has all of the snapshot's blobs. It marks them as used.
func (s *Store) loadComplete(set digest.Digest) *Snapshot {
	snapshot := s.load(set)
	if snapshot == nil || !s.blobs.Keep(snapshot.blobs()...) {
		return nil
	}
	return snapshot
}

// Keep marks the blobs that Diff needs for a set as used, so that they are evicted later.
func (s *Store) Keep(set digest.Digest) {
	if _, known := s.loaded[set]; known {
		return
	}
	if snapshot := s.load(set); snapshot != nil {
		s.blobs.Keep(snapshot.Listing)
	}
}
