package serve

import (
	"context"
	"errors"
	"time"

	"github.com/moby/buildkit/cache"
	"github.com/moby/buildkit/client"
	"github.com/moby/buildkit/session"

	"github.com/ingot-ci/ingot/translate/stepcall"
)

// markingCache marks each snapshot that is made for a build with secrets. Such a
// build copies files between filesystems that are not each other's parents, so
// deleting the descendants of a step would miss its context and its COPY layers.
type markingCache struct {
	cache.Manager
	sessions *session.Manager
}

// New marks the snapshot before anything is written to it.
func (c markingCache) New(
	ctx context.Context, parent cache.ImmutableRef, group session.Group, options ...cache.RefOption,
) (cache.MutableRef, error) {
	mark := c.markOf(ctx, group)
	ref, err := c.Manager.New(ctx, parent, group, options...)
	if err != nil || mark == "" || ref.GetRecordType() == client.UsageRecordTypeCacheMount {
		return ref, err
	}
	if err := ref.SetDescription(ref.GetDescription() + mark); err != nil {
		return nil, errors.Join(err, ref.Release(context.WithoutCancel(ctx)))
	}
	return ref, nil
}

// markOf returns the mark that the sessions ask for. If one of them asks for
// none, it has come to the same files without a secret.
func (c markingCache) markOf(ctx context.Context, group session.Group) string {
	// A client sends its request without waiting for its session to be set up.
	const arrival = 5 * time.Second
	ids := session.AllSessionIDs(group)
	mustWait := len(ids) == 1
	ctx, cancel := context.WithTimeout(ctx, arrival)
	defer cancel()

	mark := ""
	for _, id := range ids {
		caller, err := c.sessions.Get(ctx, id, !mustWait)
		if err != nil || caller == nil {
			continue
		}
		mark = stepcall.SessionMark(caller.SharedKey())
		if mark == "" {
			break
		}
	}
	return mark
}
