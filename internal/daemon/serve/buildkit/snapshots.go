package buildkit

import (
	"context"
	"slices"
	"time"

	"github.com/moby/buildkit/client"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/store/budget"
)

// Snapshots lists what BuildKit keeps on disk.
func (i *Instance) Snapshots(ctx context.Context) ([]budget.Snapshot, error) {
	records, err := i.worker.DiskUsage(ctx, client.DiskUsageInfo{})
	// After an error, the records that were listed can still be evicted.
	disposables := i.Executor.Disposables
	var snapshots []budget.Snapshot
	for _, record := range records {
		snapshot := daemon.SnapshotOf(record)
		snapshot.Unrepeatable = snapshot.Unrepeatable || disposables.Contains(record)
		snapshots = append(snapshots, snapshot)
	}
	if err != nil {
		return snapshots, err
	}
	disposables.ForgetMissing(records, time.Now())
	return snapshots, nil
}

// Remove deletes those of the snapshots that are not in use, and returns the bytes freed. The ids of children must
// come before those of their parents.
func (i *Instance) Remove(ctx context.Context, ids []string) (int64, error) {
	// BuildKit matches every record against every filter of a batch, so batches must not be large.
	const batchSize = 100
	var batches []client.PruneInfo
	for batch := range slices.Chunk(ids, batchSize) {
		var filters []string
		for _, id := range batch {
			filters = append(filters, "id=="+id)
		}
		batches = append(batches, client.PruneInfo{All: true, Filter: filters})
	}

	removed := make(chan client.UsageInfo)
	var pruneErr error
	go func() {
		defer close(removed)
		pruneErr = i.worker.Prune(ctx, removed, batches...)
	}()
	var freed int64
	for record := range removed {
		freed += max(record.Size, 0)
	}
	return freed, pruneErr
}

// CollectGarbage deletes the files of the snapshots that BuildKit has let go of, such as that of a cancelled step.
func (i *Instance) CollectGarbage(ctx context.Context) error {
	return i.worker.GarbageCollect(ctx)
}

// ReleaseKeys drops the cache keys whose snapshots are gone.
func (i *Instance) ReleaseKeys(ctx context.Context) error {
	return i.cacheKeys.ReleaseUnreferenced(ctx)
}
