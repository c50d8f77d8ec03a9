package shared

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/images/distribution"
)

// BlobRegistry keeps single blobs in a registry, in a repository for each owner below its address.
// Each has a tagged manifest of its own, which keeps the registry from collecting it.
type BlobRegistry string

// OpenBlobRegistry asks nothing of the registry yet.
func OpenBlobRegistry(address string) (BlobRegistry, error) {
	s := BlobRegistry(strings.TrimSuffix(address, "/"))
	_, err := s.repository("")
	return s, err
}

// repository is opened for each call, as a client remembers for good what it has sent.
func (s BlobRegistry) repository(owner string) (registry, error) {
	return openRegistry(string(s)+"/"+digest.FromString(owner).Encoded()[:32], distribution.Patience)
}

func holderTag(d digest.Digest) string { return "blob-" + d.Encoded() }

// holder returns the manifest that keeps a blob.
func holder(blob ocispec.Descriptor) []byte {
	data, _ := json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageManifest,
		Config:    distribution.BlankConfigDescriptor(),
		Layers:    []ocispec.Descriptor{{MediaType: blobType, Digest: blob.Digest, Size: blob.Size}},
	})
	return data
}

// Put stores a blob.
func (s BlobRegistry) Put(
	ctx context.Context,
	owner string,
	blob ocispec.Descriptor,
	open func() (io.ReadCloser, error),
) error {
	r, err := s.repository(owner)
	if err != nil {
		return err
	}
	_, err = bounded(ctx, distribution.Patience, blob.Size, func(ctx context.Context, alive func()) (bool, error) {
		err := r.PutBlob(ctx, blob, false, func() (io.ReadCloser, error) {
			content, err := open()
			return metered{content, ctx, func(int) { alive() }}, err
		})
		if err != nil {
			return false, err
		}
		return true, hold(ctx, r, blob)
	})
	return err
}

// hold gives a blob its holder. One that is there stays, as moving its tag would leave a manifest that nothing removes.
func hold(ctx context.Context, r registry, blob ocispec.Descriptor) error {
	_, err := r.Entry(ctx, holderTag(blob.Digest))
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := r.client.PutBytes(ctx, r.repository, []byte(distribution.BlankConfig)); err != nil {
		return r.plain(err)
	}
	return r.PutEntry(ctx, holderTag(blob.Digest), holder(blob))
}

// Open fails with fs.ErrNotExist for a blob that is not there.
func (s BlobRegistry) Open(ctx context.Context, owner string, d digest.Digest) (io.ReadCloser, error) {
	r, err := s.repository(owner)
	if err != nil {
		return nil, err
	}
	return r.Blob(ctx, ocispec.Descriptor{Digest: d})
}

// Remove leaves a blob to the registry's garbage collection.
func (s BlobRegistry) Remove(ctx context.Context, owner string, blob ocispec.Descriptor) error {
	r, err := s.repository(owner)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, distribution.Patience)
	defer cancel()
	// The holder is read, as its digest depends on the release that wrote it.
	data, err := r.Entry(ctx, holderTag(blob.Digest))
	if err != nil {
		return err
	}
	return r.removeEntry(ctx, holderTag(blob.Digest), data)
}
