package serve

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/moby/buildkit/cache"
	"github.com/moby/buildkit/session"
	"github.com/moby/buildkit/snapshot"
	"github.com/moby/buildkit/solver"
	"github.com/moby/buildkit/source"
	"github.com/moby/buildkit/source/containerblob"
	"github.com/moby/buildkit/source/containerblob/blobfetch"
	srctypes "github.com/moby/buildkit/source/types"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// storeSource reads archives straight from the home's store, or else from the
// client in large pieces. BuildKit would make one call for every 32 KiB.
type storeSource struct {
	*containerblob.Source
	store *cas.Store
}

func (s storeSource) Resolve(
	ctx context.Context,
	id source.Identifier,
	sessions *session.Manager,
	vertex solver.Vertex,
) (source.SourceInstance, error) {
	instance, err := s.Source.Resolve(ctx, id, sessions, vertex)
	if blob, isBlob := id.(*containerblob.ImageBlobIdentifier); err == nil &&
		isBlob && blob.StoreID == stepcall.Store && blob.Filename != "" {
		return storedBlob{
			SourceInstance: instance,
			source:         s,
			sessions:       sessions,
			digest:         blob.Reference.Digest(),
			name:           blob.Filename,
		}, nil
	}
	return instance, err
}

type storedBlob struct {
	source.SourceInstance
	source   storeSource
	sessions *session.Manager
	digest   digest.Digest
	name     string
}

func (b storedBlob) Snapshot(ctx context.Context, job solver.JobContext) (cache.ImmutableRef, error) {
	content, err := b.open(ctx, job)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	folder, err := b.source.CacheAccessor.New(ctx, nil, nil, cache.WithDescription("blob "+b.digest.String()))
	if err != nil {
		return nil, err
	}
	var done cache.ImmutableRef
	err = b.copyInto(ctx, folder, content)
	if err == nil {
		done, err = folder.Commit(ctx)
	}
	if err != nil {
		_ = folder.Release(context.WithoutCancel(ctx))
	}
	return done, err
}

func (b storedBlob) open(ctx context.Context, job solver.JobContext) (io.ReadCloser, error) {
	if file, _, err := b.source.store.File(b.digest); err == nil || job == nil {
		return file, err
	}
	content, _, err := blobfetch.FetchBlob(ctx, job.Session(), blobfetch.FetchOpt{
		Scheme:         srctypes.OCIBlobScheme,
		Digest:         b.digest,
		SessionManager: b.sessions,
		StoreID:        stepcall.Store,
	})
	return content, err
}

func (b storedBlob) copyInto(ctx context.Context, folder cache.MutableRef, content io.ReadCloser) error {
	mountable, err := folder.Mount(ctx, false, nil)
	if err != nil {
		return err
	}
	mounter := snapshot.LocalMounter(mountable)
	dir, err := mounter.Mount()
	if err != nil {
		return err
	}
	defer func() { _ = mounter.Unmount() }()
	copied, err := os.OpenFile(filepath.Join(dir, b.name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	// Closing it ends the copy.
	defer context.AfterFunc(ctx, func() { _ = content.Close() })()
	verifier := b.digest.Verifier()
	_, err = io.CopyBuffer(io.MultiWriter(copied, verifier), struct{ io.Reader }{content}, make([]byte, 4<<20))
	err = errors.Join(err, copied.Close())
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err == nil && !verifier.Verified() {
		// The client finds the digest in this text.
		return fmt.Errorf("the blob %s has other content", b.digest)
	}
	return err
}
