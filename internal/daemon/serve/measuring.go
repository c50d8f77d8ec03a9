package serve

import (
	"context"
	"errors"
	"sync"

	"github.com/moby/buildkit/cache"
	"github.com/moby/buildkit/client"
)

// measuredCache has a step wait while its cache mount is being measured. BuildKit
// would take the mount for one in use, and make an empty one of the same name.
type measuredCache struct {
	cache.Manager
	measuring sync.Mutex
}

func (m *measuredCache) DiskUsage(ctx context.Context, info client.DiskUsageInfo) ([]*client.UsageInfo, error) {
	m.measuring.Lock()
	defer m.measuring.Unlock()
	return m.Manager.DiskUsage(ctx, info)
}

func (m *measuredCache) GetMutable(
	ctx context.Context,
	id string,
	options ...cache.RefOption,
) (cache.MutableRef, error) {
	ref, err := m.Manager.GetMutable(ctx, id, options...)
	if !errors.Is(err, cache.ErrLocked) {
		return ref, err
	}
	m.measuring.Lock()
	defer m.measuring.Unlock()
	return m.Manager.GetMutable(ctx, id, options...)
}
