package buildkit

import (
	"context"
	"errors"
	"time"

	"github.com/moby/buildkit/cache"
	"github.com/moby/buildkit/client"
	"github.com/moby/buildkit/session"

	"github.com/ingot-ci/ingot/translate/stepcall"
)

// markingCache marks each snapshot that is made for an image build with secrets, so that the snapshot can be
// deleted later. Such a build copies files between filesystems that are not each other's parents. Deleting only the
// descendants of a step with a secret would miss the build's context and its COPY layers.
type markingCache struct {
	cache.Manager
	sessions *session.Manager
}

// New creates a snapshot, and marks it before anything is written to it.
func (c markingCache) New(
	ctx context.Context, parent cache.ImmutableRef, group session.Group, options ...cache.RefOption,
) (cache.MutableRef, error) {
	mark := c.markOf(ctx, group)
	ref, err := c.Manager.New(ctx, parent, group, options...)
	if err != nil {
		return nil, err
	}
	if mark == "" || ref.GetRecordType() == client.UsageRecordTypeCacheMount {
		return ref, nil
	}
	if err := ref.SetDescription(ref.GetDescription() + mark); err != nil {
		return nil, errors.Join(err, ref.Release(context.WithoutCancel(ctx)))
	}
	return ref, nil
}

// markOf returns the mark that the sessions which share an operation ask for. If one of them asks for none, there is no
// mark, since that session has produced the same files without a secret.
func (c markingCache) markOf(ctx context.Context, group session.Group) string {
	// A client sends its request without waiting for its session to be set up, so a request's only session may not
	// exist yet.
	const sessionTimeout = 5 * time.Second
	ids := session.AllSessionIDs(group)
	noWait := len(ids) != 1
	ctx, cancel := context.WithTimeout(ctx, sessionTimeout)
	defer cancel()

	mark := ""
	for _, id := range ids {
		caller, err := c.sessions.Get(ctx, id, noWait)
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
