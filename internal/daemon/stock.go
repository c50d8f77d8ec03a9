package daemon

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	buildkit "github.com/moby/buildkit/client"

	"github.com/ingot-ci/ingot/internal/store/budget"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// This file has the clean-up that a client does for a stock daemon, and that Ingot's daemon does by itself.

// DiscardInterrupted is like Discard, for use after an interrupted run, whose steps may still be ending. It tries for a
// few seconds.
func (c *Client) DiscardInterrupted(ctx context.Context) {
	const timeout, pause = 3 * time.Second, 100 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		if err := c.Discard(ctx); err != nil {
			return
		}
		remaining, _ := c.snapshots().Snapshots(ctx)
		if !slices.ContainsFunc(remaining, func(snapshot budget.Snapshot) bool { return snapshot.Unrepeatable }) {
			break
		}
		time.Sleep(pause)
	}
	// BuildKit may have dropped a snapshot by itself, whose files are deleted only by the next prune, even if that
	// prune matches nothing.
	_, _ = c.snapshots().Remove(ctx, []string{"none"})
}

// RemoveVolume deletes the volume of a cache mount, unless it is in use.
func (c *Client) RemoveVolume(ctx context.Context, id string) error {
	filter := "type==exec.cachemount,description~=" + strconv.Quote(id)
	return c.BuildKit.Prune(ctx, nil, buildkit.PruneAll, buildkit.WithFilter([]string{filter}))
}

// TrackLayers returns a function that deletes the layers of image builds that have appeared since this call. It
// stands in for the marks that Ingot's daemon puts on the layers of a build with secrets. The function may delete the
// layers of another build too, which costs only time.
func (c *Client) TrackLayers(ctx context.Context) (remove func(context.Context) error, err error) {
	before, err := c.BuildKit.DiskUsage(ctx)
	if err != nil {
		return nil, err
	}
	known := make(map[string]bool, len(before))
	for _, record := range before {
		known[record.ID] = true
	}
	return func(ctx context.Context) error { return c.removeLayersExcept(ctx, known) }, nil
}

func (c *Client) removeLayersExcept(ctx context.Context, keptIDs map[string]bool) error {
	records, err := c.BuildKit.DiskUsage(ctx)
	if err != nil {
		return err
	}
	var ids []string
	for _, record := range records {
		if !keptIDs[record.ID] && isBuildLayer(record) {
			ids = append(ids, record.ID)
		}
	}
	// A prune without a filter would delete everything.
	if len(ids) == 0 {
		return nil
	}
	_, err = c.snapshots().Remove(ctx, ids)
	return err
}

// isBuildLayer reports whether an image build may have written a snapshot. It is false for pulled images, steps and
// cache mounts, which are slow to get again.
func isBuildLayer(record *buildkit.UsageInfo) bool {
	_, isStep := stepcall.ParseDescription(record.Description)
	isPulled := strings.HasPrefix(record.Description, "pulled from ")
	isOrdinary := record.RecordType == "" || record.RecordType == buildkit.UsageRecordTypeRegular
	return isOrdinary && !isStep && !isPulled
}
