package frozen

import (
	"context"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/internal/store/archive"
)

// Costs are in bytes of content, as source.Tree.Cost gives them.
const (
	// layerCost is the cost of one more layer in BuildKit.
	layerCost = 256 << 10
	// removalCost is the cost of removing one path from a base.
	removalCost = 128 << 10
)

// maxRemoved bounds the removals of one snapshot, to keep the LLB definition small.
const maxRemoved = 500

// patchPlan says how to get from a base to a set.
type patchPlan struct {
	base *Snapshot
	comparison
	removed []string
	cost    int64
}

// planPatch returns how to store a set as a patch to its family's base, or nil if a new base is the better choice.
// A new base is made once all patches to the old one have cost as much as the new base would. At worst, that rule
// costs twice as much as the best possible choices.
func (s *Store) planPatch(family familyBase, files source.Set, set digest.Digest) *patchPlan {
	newBaseCost := s.tree.Cost(files)
	base := s.loadComplete(family.Set)
	isUsable := base != nil && len(base.Changes) == 0
	if !isUsable || newBaseCost < 2*layerCost {
		return nil
	}
	differences, ok := s.compare(base.Listing.Digest, files, set)
	if !ok {
		return nil
	}

	// LLB can name only paths that are valid UTF-8.
	removed := s.removals(differences.changes, files)
	hasInvalidPath := slices.ContainsFunc(removed, func(name string) bool { return !utf8.ValidString(name) })
	if hasInvalidPath || len(removed) > maxRemoved {
		return nil
	}

	cost := s.tree.Cost(differences.changed) + removalCost*int64(len(removed))
	if 2*cost > newBaseCost || family.PatchCost+cost > newBaseCost {
		return nil
	}
	return &patchPlan{base: base, comparison: differences, removed: removed, cost: cost}
}

// writePatch stores the new and changed files of a set in an archive.
func (s *Store) writePatch(ctx context.Context, plan *patchPlan, set digest.Digest) (*Snapshot, error) {
	snapshot := &Snapshot{
		Set:     set,
		Base:    plan.base.Base,
		Listing: plan.base.Listing,
		Changes: plan.changes,
		Removed: plan.removed,
	}

	// The patch also has the folders above each removed path. A removal sets its folder's mtime to the present, and
	// unpacking the folder resets it.
	hasFolders := slices.ContainsFunc(plan.removed, func(name string) bool { return strings.Contains(name, "/") })
	if len(plan.changed) == 0 && !hasFolders {
		// BuildKit would take an empty archive for a plain file.
		return snapshot, nil
	}
	pack := func(w io.Writer) error { return s.tree.Pack(ctx, plan.changed, w, plan.removed...) }
	patch, err := s.blobs.Write(archive.MediaType, pack)
	if err != nil {
		return nil, err
	}
	snapshot.Patch = &patch
	return snapshot, nil
}

// removals returns the sorted paths to remove from a base, which cover all files that the set no longer has.
func (s *Store) removals(changes []source.Change, files source.Set) []string {
	var removed []string
	for _, change := range changes {
		isGone := change.After == source.Version{}
		if isGone {
			removed = append(removed, s.highestGonePath(change.Path, files))
		}
	}
	slices.Sort(removed)
	return slices.Compact(removed)
}

// highestGonePath returns the highest folder above a removed file in which the set has no file, or else that file.
func (s *Store) highestGonePath(name string, files source.Set) string {
	for end := range len(name) {
		if name[end] == '/' && !s.tree.HasFolder(files, name[:end]) {
			return name[:end]
		}
	}
	return name
}
