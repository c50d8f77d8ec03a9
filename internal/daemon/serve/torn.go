package serve

import (
	"context"
	"sync"

	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/moby/buildkit/cache"
	"github.com/moby/buildkit/snapshot"
	"github.com/moby/buildkit/util/progress"
)

// tornCommits notes the filesystems that a commit has lost. A commit writes two
// databases, and a disk can fill in between. Until its next start, BuildKit would
// find such a filesystem in its cache, and fail each run that builds on it.
type tornCommits struct {
	snapshot.Snapshotter
	// causes holds the error of each, by the id of its record.
	causes sync.Map
}

func (t *tornCommits) causeOf(id string) error {
	cause, _ := t.causes.Load(id)
	err, _ := cause.(error)
	return err
}

func (t *tornCommits) Commit(ctx context.Context, id, active string, options ...snapshots.Opt) error {
	if cause := t.causeOf(id); cause != nil {
		return cause
	}
	err := t.Snapshotter.Commit(ctx, id, active, options...)
	if err != nil {
		if _, lost := t.Stat(ctx, active); lost != nil {
			t.causes.Store(id, err)
		}
	}
	return err
}

// wholeCache has BuildKit take a torn filesystem for one that was evicted.
type wholeCache struct {
	cache.Manager
	torn *tornCommits
}

func (c wholeCache) Get(
	ctx context.Context,
	id string,
	controller progress.Controller,
	options ...cache.RefOption,
) (cache.ImmutableRef, error) {
	if cause := c.torn.causeOf(id); cause != nil {
		return nil, cause
	}
	return c.Manager.Get(ctx, id, controller, options...)
}
