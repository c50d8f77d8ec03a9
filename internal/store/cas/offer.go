package cas

import (
	"context"
	"errors"
	"os"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/errdefs"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Offer returns a read-only view of the store, in the form from which BuildKit loads images and archives.
func (s *Store) Offer() content.Store { return offeredBlobs{s} }

// offeredBlobs lets BuildKit read the store by digest, and do nothing else to it.
type offeredBlobs struct {
	store *Store
}

type openBlob struct {
	*os.File
	size int64
}

func (b openBlob) Size() int64 { return b.size }

func (o offeredBlobs) ReaderAt(_ context.Context, blob ocispec.Descriptor) (content.ReaderAt, error) {
	file, size, err := o.store.File(blob.Digest)
	if err != nil {
		return nil, errors.Join(errdefs.ErrNotFound, err)
	}
	return openBlob{file, size}, nil
}

func (o offeredBlobs) Info(ctx context.Context, d digest.Digest) (content.Info, error) {
	blob, err := o.ReaderAt(ctx, ocispec.Descriptor{Digest: d})
	if err != nil {
		return content.Info{}, err
	}
	return content.Info{Digest: d, Size: blob.Size()}, blob.Close()
}

var errReadOnly = errdefs.ErrPermissionDenied

func (offeredBlobs) Update(context.Context, content.Info, ...string) (content.Info, error) {
	return content.Info{}, errReadOnly
}

func (offeredBlobs) Walk(context.Context, content.WalkFunc, ...string) error { return errReadOnly }
func (offeredBlobs) Delete(context.Context, digest.Digest) error             { return errReadOnly }
func (offeredBlobs) Abort(context.Context, string) error                     { return errReadOnly }

func (offeredBlobs) Status(context.Context, string) (content.Status, error) {
	return content.Status{}, errReadOnly
}

func (offeredBlobs) ListStatuses(context.Context, ...string) ([]content.Status, error) {
	return nil, errReadOnly
}

func (offeredBlobs) Writer(context.Context, ...content.WriterOpt) (content.Writer, error) {
	return nil, errReadOnly
}
