package buildkit

import (
	"context"
	"errors"
	"strings"

	"github.com/moby/buildkit/worker/base"
)

// dropStrayLeases frees the snapshots that have a lease but no record. It must be called before the first client
// attaches. BuildKit leases a snapshot before it records it, and a kill or a full disk in between leaves a snapshot
// that no eviction would ever see.
func dropStrayLeases(ctx context.Context, parts base.WorkerOpt) error {
	leases, err := parts.LeaseManager.List(ctx, `labels."containerd.io/gc.flat"`)
	if err != nil {
		return err
	}
	var errs []error
	for _, lease := range leases {
		// A record's first lease has the record's id, and further ones add a suffix, as in ID-view.
		id, _, _ := strings.Cut(lease.ID, "-")
		if _, isRecorded := parts.MetadataStore.Get(id); !isRecorded {
			errs = append(errs, parts.LeaseManager.Delete(ctx, lease))
		}
	}
	return errors.Join(errs...)
}
