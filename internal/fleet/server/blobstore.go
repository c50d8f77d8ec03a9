package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/cache/shared"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

// blobStore keeps the content of blobs, apart for each project, in folders or in a
// registry. Only the database says which blobs a project has.
type blobStore struct {
	storage Storage
	// shelf is empty for folders.
	shelf shared.BlobRegistry

	mu     sync.Mutex
	stores map[string]*cas.Store
}

func openBlobs(storage Storage) (b *blobStore, err error) {
	b = &blobStore{storage: storage, stores: map[string]*cas.Store{}}
	if storage.Blobs != "" {
		b.shelf, err = shared.OpenBlobRegistry(storage.Blobs)
		if err != nil {
			return nil, fault.Mistake(errors.New("the address for blobs is malformed"),
				"write oci://HOST/REPOSITORY in lower case; credentials belong in `docker login`")
		}
	}
	return b, os.MkdirAll(storage.path(), 0o700)
}

func (b *blobStore) store(kind, project string) (*cas.Store, error) {
	return b.storeAt(b.storage.path(kind, digest.FromString(project).Encoded()[:32]))
}

func (b *blobStore) storeAt(dir string) (_ *cas.Store, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stores[dir] == nil {
		b.stores[dir], err = cas.Open(dir)
	}
	return b.stores[dir], err
}

// scratch is the store that a project's runs work in on this replica. It may be emptied at any time between them.
func (b *blobStore) scratch(project string) (*cas.Store, error) { return b.store("scratch", project) }

// scratchOf keeps forks apart, as the store has the images that were pulled with the server's credentials.
func (b *blobStore) scratchOf(run record.Run) (*cas.Store, error) {
	if run.Scope == string(cache.Fork) {
		return b.scratch(".forks of " + run.Project)
	}
	return b.scratch(run.Project)
}

// near is where a blob arrives. With a registry, that is only a copy.
func (b *blobStore) near(project string) (*cas.Store, error) {
	if b.shelf != "" {
		return b.scratch(project)
	}
	return b.store("blobs", project)
}

// put fails with cas.ErrDamaged for content that has another digest.
func (b *blobStore) put(
	ctx context.Context,
	project string,
	d digest.Digest,
	content io.Reader,
) (blob record.Blob, err error) {
	blob = record.Blob{Project: project, Digest: d}
	near, err := b.near(project)
	if err == nil {
		blob.Size, err = near.Receive(d, content)
	}
	if err != nil || b.shelf == "" {
		return blob, err
	}
	open := func() (io.ReadCloser, error) { return near.Reader(d) }
	err = b.shelf.Put(ctx, project, ocispec.Descriptor{Digest: d, Size: blob.Size}, open)
	if err != nil && ctx.Err() == nil {
		return blob, fmt.Errorf("%w: %w", errShelf, err)
	}
	return blob, err
}

func (b *blobStore) open(ctx context.Context, project string, d digest.Digest) (io.ReadCloser, error) {
	near, err := b.near(project)
	if err != nil {
		return nil, err
	} else if b.shelf != "" && !near.Has(d) {
		return b.shelf.Open(ctx, project, d)
	}
	return near.Reader(d)
}

// link spares a scratch store a copy, where the blob is in a folder.
func (b *blobStore) link(scratch *cas.Store, project string, d digest.Digest) bool {
	near, err := b.near(project)
	return err == nil && near != scratch && scratch.Link(near, d)
}

func (b *blobStore) remove(ctx context.Context, blob record.Blob) error {
	if b.shelf != "" {
		return b.shelf.Remove(ctx, blob.Project, ocispec.Descriptor{Digest: blob.Digest, Size: blob.Size})
	}
	near, err := b.near(blob.Project)
	if err != nil {
		return err
	}
	return near.Delete(blob.Digest)
}
