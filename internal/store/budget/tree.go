package budget

import (
	"context"
	"slices"
)

// node is a snapshot whose fields take its relatives into account. It is in use if any descendant is, and was last
// used when its latest descendant was. It is Unrepeatable if any ancestor is.
type node struct {
	Snapshot
	// height is the length of the longest line of descendants.
	height int
}

// snapshotTree returns BuildKit's snapshots, with parents before their children.
func (d Disk) snapshotTree(ctx context.Context) ([]*node, error) {
	if d.BuildKit == nil {
		return nil, nil
	}
	snapshots, err := d.BuildKit.Snapshots(ctx)
	unplaced := make(map[string]Snapshot, len(snapshots))
	for _, snapshot := range snapshots {
		unplaced[snapshot.ID] = snapshot
	}

	var parentsFirst []*node
	byID := make(map[string]*node, len(snapshots))
	var place func(id string)
	place = func(id string) {
		snapshot, pending := unplaced[id]
		if !pending {
			return
		}
		delete(unplaced, id)
		child := &node{Snapshot: snapshot}
		for _, parentID := range child.Parents {
			place(parentID)
			if parent := byID[parentID]; parent != nil && parent.Unrepeatable {
				child.Unrepeatable = true
			}
		}
		byID[id] = child
		parentsFirst = append(parentsFirst, child)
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
