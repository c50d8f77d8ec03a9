package daemon

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	buildkit "github.com/moby/buildkit/client"

	"github.com/ingot-ci/ingot/internal/store/budget"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// SnapshotOf reads what any client of BuildKit can tell from one of its records.
func SnapshotOf(record *buildkit.UsageInfo) budget.Snapshot {
	call, isStep := stepcall.Described(record.Description)
	_, mark := stepcall.CutMark(record.Description)
	return budget.Snapshot{
		ID:         record.ID,
		Parents:    record.Parents,
		Size:       max(record.Size, 0),
		LastUsed:   *cmp.Or(record.LastUsedAt, &record.CreatedAt),
		InUse:      record.InUse,
		CacheMount: record.RecordType == buildkit.UsageRecordTypeCacheMount,
		Once:       isStep && call.Once || mark == stepcall.MarkOnce,
		Running:    record.InUse && record.Mutable && strings.HasPrefix(record.Description, stepcall.DescriptionPrefix),
	}
}

// stockDisk is the snapshots of a daemon, as any BuildKit client sees them.
type stockDisk struct {
	client *buildkit.Client
}

func (d stockDisk) Snapshots(ctx context.Context) ([]budget.Snapshot, error) {
	records, err := d.client.DiskUsage(ctx)
	snapshots := make([]budget.Snapshot, len(records))
	for i, record := range records {
		snapshots[i] = SnapshotOf(record)
	}
	return snapshots, err
}

func (d stockDisk) Remove(ctx context.Context, ids []string) (int64, error) {
	filters := make([]string, len(ids))
	for i, id := range ids {
		filters[i] = "id==" + id
	}
	return 0, d.client.Prune(ctx, nil, buildkit.PruneAll, buildkit.WithFilter(filters))
}

// DiscardInterrupted is Discard on a stock daemon, for steps that may still be ending.
func (c *Client) DiscardInterrupted(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	for c.Discard(ctx) == nil {
		if left, _ := (stockDisk{c.BuildKit}).Snapshots(ctx); !slices.ContainsFunc(left,
			func(s budget.Snapshot) bool { return s.Once }) {
			// BuildKit may have dropped one itself, whose files only go with the next prune.
			_, _ = stockDisk{c.BuildKit}.Remove(ctx, []string{"none"})
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// RemoveVolume deletes a cache mount, unless it is in use.
func (c *Client) RemoveVolume(ctx context.Context, id string) error {
	return c.BuildKit.Prune(ctx, nil, buildkit.PruneAll,
		buildkit.WithFilter([]string{"type==exec.cachemount,description~=" + strconv.Quote(id)}))
}
