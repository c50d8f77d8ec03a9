package daemon

import (
	"context"
	"slices"
	"strings"

	buildkit "github.com/moby/buildkit/client"

	"github.com/ingot-ci/ingot/translate/stepcall"
)

// TrackLayers stands in for the marks that a stock daemon does not make. The function that it returns deletes
// the build layers that have appeared since. That may hit those of another build too, which costs only time.
func (c *Client) TrackLayers(ctx context.Context) (remove func(context.Context) error, err error) {
	before, err := c.BuildKit.DiskUsage(ctx)
	if err != nil {
		return nil, err
	}
	known := make(map[string]bool, len(before))
	for _, record := range before {
		known[record.ID] = true
	}
	return func(ctx context.Context) error {
		after, err := c.BuildKit.DiskUsage(ctx)
		if err != nil {
			return err
		}
		var ids []string
		for _, record := range after {
			if !known[record.ID] && isBuildLayer(record) {
				ids = append(ids, record.ID)
			}
		}
		if len(ids) == 0 {
			return nil
		}
		_, err = stockDisk{c.BuildKit}.Remove(ctx, ids)
		return err
	}, nil
}

// isBuildLayer is false for what is slow to get again, and no build has written: images, steps and cache mounts.
func isBuildLayer(record *buildkit.UsageInfo) bool {
	_, isStep := stepcall.Described(record.Description)
	isPulled := strings.HasPrefix(record.Description, "pulled from ")
	ordinary := []buildkit.UsageRecordType{"", buildkit.UsageRecordTypeRegular}
	return !isStep && !isPulled && slices.Contains(ordinary, record.RecordType)
}
