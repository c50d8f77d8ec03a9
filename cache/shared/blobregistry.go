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

// BlobRegistry keeps single blobs in a registry, for a server. It is the registry's address, below which each owner
// of blobs has a repository. Each blob has a tagged manifest of its own, which keeps the registry from collecting
// it.
type BlobRegistry string

// OpenBlobRegistry checks an address, and makes no request.
func OpenBlobRegistry(address string) (BlobRegistry, error) {
	blobs := BlobRegistry(strings.TrimSuffix(address, "/"))
	_, err := blobs.repository("")
	return blobs, err
}

// repository returns a new client for an owner's repository. Clients are not kept, because a client never forgets that
// it has sent a blob, and the blob may since have been removed.
func (b BlobRegistry) repository(owner string) (registry, error) {
	name := digest.FromString(owner).Encoded()[:32]
	return openRegistry(string(b)+"/"+name, distribution.Patience)
}

// manifestTag returns the tag of the manifest that keeps a blob.
func manifestTag(blob digest.Digest) string { return "blob-" + blob.Encoded() }

// manifestFor returns the manifest that keeps a blob.
func manifestFor(blob ocispec.Descriptor) []byte {
	data, _ := json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageManifest,
		Config:    distribution.BlankConfigDescriptor(),
		Layers:    []ocispec.Descriptor{{MediaType: blobType, Digest: blob.Digest, Size: blob.Size}},
	})
	return data
}

// Put stores a blob. It calls open only if the registry lacks the blob.
func (b BlobRegistry) Put(
	ctx context.Context,
	owner string,
	blob ocispec.Descriptor,
	open func() (io.ReadCloser, error),
) error {
	repository, err := b.repository(owner)
	if err != nil {
		return err
	}
	return doWithWatchdog(ctx, distribution.Patience, blob.Size, func(ctx context.Context, progress func()) error {
		openWatched := func() (io.ReadCloser, error) {
			content, err := open()
			if err != nil {
				return nil, err
			}
			return progressReader{ReadCloser: content, ctx: ctx, onRead: func(int) { progress() }}, nil
		}
		if err := repository.PutBlob(ctx, blob, false, openWatched); err != nil {
			return err
		}
		return ensureManifest(ctx, repository, blob)
	})
}

// ensureManifest gives a blob its manifest, unless it has one. Moving the tag to a new manifest would leave the old
// one behind, where nothing would ever remove it.
func ensureManifest(ctx context.Context, repository registry, blob ocispec.Descriptor) error {
	tag := manifestTag(blob.Digest)
	_, err := repository.Entry(ctx, tag)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := repository.client.PutBytes(ctx, repository.repository, []byte(distribution.BlankConfig)); err != nil {
		return repository.userError(err)
	}
	return repository.PutEntry(ctx, tag, manifestFor(blob))
}

// Open returns the content of a blob. It fails with fs.ErrNotExist if the registry lacks the blob.
func (b BlobRegistry) Open(ctx context.Context, owner string, blob digest.Digest) (io.ReadCloser, error) {
	repository, err := b.repository(owner)
	if err != nil {
		return nil, err
	}
	return repository.Blob(ctx, ocispec.Descriptor{Digest: blob})
}

// Remove removes a blob's manifest, which leaves the blob to the registry's garbage collection.
func (b BlobRegistry) Remove(ctx context.Context, owner string, blob ocispec.Descriptor) error {
	repository, err := b.repository(owner)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, distribution.Patience)
	defer cancel()

	// A manifest is deleted by its digest, which depends on the release that wrote it, so the manifest is read first.
	tag := manifestTag(blob.Digest)
	manifest, err := repository.Entry(ctx, tag)
	if err != nil {
		return err
	}
	return repository.removeEntry(ctx, tag, manifest)
}
