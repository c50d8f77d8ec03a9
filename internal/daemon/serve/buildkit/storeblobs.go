package buildkit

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

// copyBufferSize is the size of the pieces in which a blob is read. From a client, each piece costs one call.
const copyBufferSize = 4 << 20

// storeBlobs is BuildKit's source of single blobs, which is how archives of source and artifacts arrive. It reads a
// blob straight from the home's store, or else from the client in large pieces. BuildKit's own source would make one
// call for every 32 KiB.
type storeBlobs struct {
	*containerblob.Source
	store *cas.Store
}

// Resolve implements source.Source.
func (s storeBlobs) Resolve(
	ctx context.Context, id source.Identifier, sessions *session.Manager, vertex solver.Vertex,
) (source.SourceInstance, error) {
	instance, err := s.Source.Resolve(ctx, id, sessions, vertex)
	if err != nil {
		return nil, err
	}
	blob, isBlob := id.(*containerblob.ImageBlobIdentifier)
	if !isBlob || blob.StoreID != stepcall.Store || blob.Filename == "" {
		return instance, nil
	}
	return storeBlob{
		SourceInstance: instance,
		source:         s,
		sessions:       sessions,
		digest:         blob.Reference.Digest(),
		fileName:       blob.Filename,
	}, nil
}

// storeBlob is one blob of storeBlobs. Its cache key is that of BuildKit's own instance, which it embeds.
type storeBlob struct {
	source.SourceInstance
	source   storeBlobs
	sessions *session.Manager
	digest   digest.Digest
	fileName string
}

// Snapshot returns a filesystem that holds the blob as its only file.
func (b storeBlob) Snapshot(ctx context.Context, job solver.JobContext) (cache.ImmutableRef, error) {
	content, err := b.open(ctx, job)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	active, err := b.source.CacheAccessor.New(ctx, nil, nil, cache.WithDescription("blob "+b.digest.String()))
	if err != nil {
		return nil, err
	}

	if err := b.copyInto(ctx, active, content); err != nil {
		_ = active.Release(context.WithoutCancel(ctx))
		return nil, err
	}
	committed, err := active.Commit(ctx)
	if err != nil {
		_ = active.Release(context.WithoutCancel(ctx))
		return nil, err
	}
	return committed, nil
}

// open returns the blob's content from the store or, failing that, from a client of the job.
func (b storeBlob) open(ctx context.Context, job solver.JobContext) (io.ReadCloser, error) {
	file, _, err := b.source.store.File(b.digest)
	if err == nil {
		return file, nil
	}
	if job == nil {
		return nil, err
	}
	content, _, err := blobfetch.FetchBlob(ctx, job.Session(), blobfetch.FetchOpt{
		Scheme:         srctypes.OCIBlobScheme,
		Digest:         b.digest,
		SessionManager: b.sessions,
		StoreID:        stepcall.Store,
	})
	return content, err
}

// copyInto writes the content to a file in a snapshot, and checks it against the blob's digest.
func (b storeBlob) copyInto(ctx context.Context, active cache.MutableRef, content io.ReadCloser) error {
	mountable, err := active.Mount(ctx, false, nil)
	if err != nil {
		return err
	}
	mounter := snapshot.LocalMounter(mountable)
	dir, err := mounter.Mount()
	if err != nil {
		return err
	}
	defer func() { _ = mounter.Unmount() }()
	file, err := os.OpenFile(filepath.Join(dir, b.fileName), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}

	// Closing the content ends the copy.
	stopWatching := context.AfterFunc(ctx, func() { _ = content.Close() })
	defer stopWatching()
	verifier := b.digest.Verifier()
	// Hiding any WriteTo method of the content makes CopyBuffer use the buffer.
	plainReader := struct{ io.Reader }{content}
	_, copyErr := io.CopyBuffer(io.MultiWriter(file, verifier), plainReader, make([]byte, copyBufferSize))
	closeErr := file.Close()

	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err := errors.Join(copyErr, closeErr); err != nil {
		return err
	}
	if !verifier.Verified() {
		// The client finds the digest in this text, with buildkiterr.Blobs.
		return fmt.Errorf("the blob %s has other content", b.digest)
	}
	return nil
}
