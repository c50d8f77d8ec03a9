package budget

import (
	"context"
	"slices"
)

// family is a snapshot as its relatives affect it. It is in use, and as
// recently used, as any descendant is. It is Once if any ancestor is.
type family struct {
	Snapshot
	// height is the length of the longest line of descendants.
	height int
}

func (d Disk) families(ctx context.Context) ([]*family, error) {
	if d.BuildKit == nil {
		return nil, nil
	}
	snapshots, err := d.BuildKit.Snapshots(ctx)
	unplaced := make(map[string]Snapshot, len(snapshots))
	for _, snapshot := range snapshots {
		unplaced[snapshot.ID] = snapshot
	}

	var parentsFirst []*family
	byID := make(map[string]*family, len(snapshots))
	var place func(id string)
	place = func(id string) {
		snapshot, pending := unplaced[id]
		if !pending {
			return
		}
		delete(unplaced, id)
		f := &family{Snapshot: snapshot}
		for _, parent := range f.Parents {
			place(parent)
			f.Once = f.Once || byID[parent] != nil && byID[parent].Once
		}
		byID[id] = f
		parentsFirst = append(parentsFirst, f)
	}
	for _, snapshot := range snapshots {
		place(snapshot.ID)
	}

	for _, child := range slices.Backward(parentsFirst) {
		for _, id := range child.Parents {
			if parent := byID[id]; parent != nil {
				parent.height = max(parent.height, child.height+1)
				parent.InUse = parent.InUse || child.InUse
				if child.LastUsed.After(parent.LastUsed) {
					parent.LastUsed = child.LastUsed
				}
			}
		}
	}
	return parentsFirst, err
}
