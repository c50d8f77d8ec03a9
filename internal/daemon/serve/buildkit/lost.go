package buildkit

import (
	"context"
	"sync"

	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/moby/buildkit/cache"
	"github.com/moby/buildkit/snapshot"
	"github.com/moby/buildkit/util/progress"
)

// lostSnapshots is a snapshotter that remembers the snapshots that a failed commit has lost. A commit writes two
// databases, and the disk can fill in between. Until its next start, BuildKit would still find such a snapshot in its
// cache, and would fail each run that builds on it.
type lostSnapshots struct {
	snapshot.Snapshotter
	// causes maps the id of each lost snapshot's record to the error of its commit.
	causes sync.Map
}

// causeOf returns nil unless the snapshot is lost.
func (l *lostSnapshots) causeOf(id string) error {
	cause, _ := l.causes.Load(id)
	err, _ := cause.(error)
	return err
}

// Commit turns the active snapshot into a committed one with the given id.
func (l *lostSnapshots) Commit(ctx context.Context, id, active string, options ...snapshots.Opt) error {
	if cause := l.causeOf(id); cause != nil {
		return cause
	}
	commitErr := l.Snapshotter.Commit(ctx, id, active, options...)
	if commitErr == nil {
		return nil
	}
	// If the active snapshot is still there, a later commit can succeed.
	if _, err := l.Stat(ctx, active); err != nil {
		l.causes.Store(id, commitErr)
	}
	return commitErr
}

// lossAwareCache makes BuildKit treat a lost snapshot as evicted, and so build it again.
type lossAwareCache struct {
	cache.Manager
	lost *lostSnapshots
}

func (c lossAwareCache) Get(
	ctx context.Context, id string, controller progress.Controller, options ...cache.RefOption,
) (cache.ImmutableRef, error) {
	if cause := c.lost.causeOf(id); cause != nil {
		return nil, cause
	}
	return c.Manager.Get(ctx, id, controller, options...)
}
