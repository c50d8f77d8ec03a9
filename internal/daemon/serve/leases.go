package serve

import (
	"context"
	"errors"
	"strings"

	"github.com/moby/buildkit/worker/base"
)

// dropStrayLeases comes before the first client. BuildKit leases a filesystem before it
// records it. A kill or a full disk in between leaves one that no eviction would ever see.
func dropStrayLeases(ctx context.Context, options base.WorkerOpt) error {
	all, err := options.LeaseManager.List(ctx, `labels."containerd.io/gc.flat"`)
	for _, lease := range all {
		// A record's further leases have a suffix, as in ID-view.
		id, _, _ := strings.Cut(lease.ID, "-")
		if _, recorded := options.MetadataStore.Get(id); !recorded {
			err = errors.Join(err, options.LeaseManager.Delete(ctx, lease))
		}
	}
	return err
}
