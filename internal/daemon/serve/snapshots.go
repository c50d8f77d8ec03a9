package serve

import (
	"context"
	"time"

	"github.com/moby/buildkit/client"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/store/budget"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// Snapshots lists what BuildKit keeps on disk.
func (b *buildKit) Snapshots(ctx context.Context) ([]budget.Snapshot, error) {
	records, err := b.worker.DiskUsage(ctx, client.DiskUsageInfo{})
	snapshots := make([]budget.Snapshot, len(records))
	kept := map[job.Execution]bool{}
	oldest := map[string]time.Time{}
	for i, record := range records {
		snapshots[i] = daemon.SnapshotOf(record)
		if call, isStep := stepcall.Described(record.Description); isStep {
			_, failed := b.executor.failed.Load(call.Execution)
			snapshots[i].Once = call.Once || failed
			kept[call.Execution] = true
			continue
		}
		plain, mark := stepcall.CutMark(record.Description)
		for _, description := range []string{plain, mark} {
			if b.executor.layers.isDropped(description, record.CreatedAt) {
				snapshots[i].Once = true
			}
			if first, seen := oldest[description]; !seen || record.CreatedAt.Before(first) {
				oldest[description] = record.CreatedAt
			}
		}
	}
	if err == nil {
		b.executor.forgetFailures(kept)
		b.executor.layers.forget(oldest, time.Now())
	}
	return snapshots, err
}

// Remove deletes the snapshots that are not in use. Children come before their parents.
func (b *buildKit) Remove(ctx context.Context, ids []string) (freed int64, err error) {
	// BuildKit matches every record against every filter of a batch.
	const batchSize = 100
	var batches []client.PruneInfo
	for i, id := range ids {
		if i%batchSize == 0 {
			batches = append(batches, client.PruneInfo{All: true})
		}
		batch := &batches[len(batches)-1]
		batch.Filter = append(batch.Filter, "id=="+id)
	}
	removed := make(chan client.UsageInfo)
	go func() {
		defer close(removed)
		err = b.worker.Prune(ctx, removed, batches...)
	}()
	for record := range removed {
		freed += max(record.Size, 0)
	}
	return freed, err
}

// collect deletes the files of snapshots that BuildKit has let go of, such as a cancelled step's.
func (b *buildKit) collect(ctx context.Context) error {
	return b.worker.GarbageCollect(ctx)
}

// forgetKeys drops the cache keys whose snapshots are gone.
func (b *buildKit) forgetKeys(ctx context.Context) error {
	return b.keys.ReleaseUnreferenced(ctx)
}
