package buildkit

import (
	"context"
	"errors"
	"sync"

	"github.com/moby/buildkit/cache"
	"github.com/moby/buildkit/client"
)

// measuringCache makes a step wait while BuildKit measures the step's cache mount. BuildKit locks a mount to measure
// it, and would otherwise treat it as in use, and give the step an empty one of that name.
type measuringCache struct {
	cache.Manager
	// measuring is held during each measurement.
	measuring sync.Mutex
}

func (m *measuringCache) DiskUsage(ctx context.Context, info client.DiskUsageInfo) ([]*client.UsageInfo, error) {
	m.measuring.Lock()
	defer m.measuring.Unlock()
	return m.Manager.DiskUsage(ctx, info)
}

// GetMutable tries a locked snapshot once more, at a time when nothing is being measured.
func (m *measuringCache) GetMutable(
	ctx context.Context, id string, options ...cache.RefOption,
) (cache.MutableRef, error) {
	ref, err := m.Manager.GetMutable(ctx, id, options...)
	if !errors.Is(err, cache.ErrLocked) {
		return ref, err
	}
	m.measuring.Lock()
	defer m.measuring.Unlock()
	return m.Manager.GetMutable(ctx, id, options...)
}
