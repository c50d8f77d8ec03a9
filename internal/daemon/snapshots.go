package daemon

import (
	"context"
	"strings"

	buildkit "github.com/moby/buildkit/client"

	"github.com/ingot-ci/ingot/internal/store/budget"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// SnapshotOf describes a snapshot from BuildKit's usage record, which is available to any client.
func SnapshotOf(record *buildkit.UsageInfo) budget.Snapshot {
	lastUsed := record.CreatedAt
	if record.LastUsedAt != nil {
		lastUsed = *record.LastUsedAt
	}
	call, isStep := stepcall.ParseDescription(record.Description)
	_, mark := stepcall.CutMark(record.Description)
	isOfProcess := strings.HasPrefix(record.Description, stepcall.DescriptionPrefix)
	return budget.Snapshot{
		ID:           record.ID,
		Parents:      record.Parents,
		Size:         max(record.Size, 0),
		LastUsed:     lastUsed,
		InUse:        record.InUse,
		CacheMount:   record.RecordType == buildkit.UsageRecordTypeCacheMount,
		Unrepeatable: (isStep && call.Unrepeatable) || mark == stepcall.MarkUnrepeatable,
		Running:      isOfProcess && record.InUse && record.Mutable,
	}
}

// clientSnapshots implements budget.BuildKit with the calls that any BuildKit daemon has.
type clientSnapshots struct {
	client *buildkit.Client
}

func (c *Client) snapshots() clientSnapshots {
	return clientSnapshots{client: c.BuildKit}
}

func (s clientSnapshots) Snapshots(ctx context.Context) ([]budget.Snapshot, error) {
	records, err := s.client.DiskUsage(ctx)
	if err != nil {
		return nil, err
	}
	var snapshots []budget.Snapshot
	for _, record := range records {
		snapshots = append(snapshots, SnapshotOf(record))
	}
	return snapshots, nil
}

// Remove does not count the bytes that it frees, and always returns 0 for them.
func (s clientSnapshots) Remove(ctx context.Context, ids []string) (int64, error) {
	var filters []string
	for _, id := range ids {
		filters = append(filters, "id=="+id)
	}
	return 0, s.client.Prune(ctx, nil, buildkit.PruneAll, buildkit.WithFilter(filters))
}
