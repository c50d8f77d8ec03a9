package images

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/internal/cas"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/job"
)

// storedBlob offers a blob to the registry client, as a layer or as a manifest.
type storedBlob struct {
	store *cas.Store
	blob  ocispec.Descriptor
}

func (b storedBlob) Digest() (v1.Hash, error) { return v1.NewHash(b.blob.Digest.String()) }
func (b storedBlob) Size() (int64, error)     { return b.blob.Size, nil }
func (b storedBlob) MediaType() (types.MediaType, error) {
	return types.MediaType(b.blob.MediaType), nil
}
func (b storedBlob) Compressed() (io.ReadCloser, error) { return b.store.Reader(b.blob.Digest) }
func (b storedBlob) RawManifest() ([]byte, error)       { return b.store.Get(b.blob.Digest) }

// Push sends a built image to its registry, and never to a mirror. The tag, if there is one, moves last.
func (s *Store) Push(ctx context.Context, image *job.Image, ref Ref) error {
	if s.registries.offline {
		return fault.Mistake(fmt.Errorf("--offline forbids pushing %s", ref), "")
	}
	place, err := parseEndpoint(ref.registry)
	if err != nil {
		return err
	}
	repository := place.registry.Repo(ref.repository)
	pusher, err := remote.NewPusher(RegistryOptions...)
	for _, blob := range image.Blobs {
		switch stored := (storedBlob{s.blobs, blob}); {
		case err != nil:
		case blob.Digest == image.Root.Digest && ref.tag != "":
			err = pusher.Put(ctx, repository.Tag(ref.tag), stored)
		case isDocument(blob):
			err = pusher.Put(ctx, repository.Digest(blob.Digest.String()), stored)
		default:
			layer, _ := partial.CompressedToLayer(stored)
			err = pusher.Upload(ctx, repository, layer)
		}
	}
	if err == nil || ctx.Err() != nil || errors.Is(err, cas.ErrDamaged) {
		return err
	}
	cause, _ := diagnose(place.registry.Name(), ref, "", err)
	return fault.WithFix(fmt.Errorf("cannot push %s: %s", ref, strings.TrimSuffix(cause, ", or has no such image")),
		fmt.Sprintf("check the name and the network, and log in with `docker login %s`; the build is cached for the next try", place.registry.Name()))
}

// At returns the reference to one digest in the same repository.
func (r Ref) At(image *job.Image) Ref {
	return Ref{registry: r.registry, repository: r.repository, digest: image.Root.Digest}
}

// Manifest offers the bytes of an OCI manifest to the registry client.
type Manifest []byte

// RawManifest implements remote.Taggable.
func (m Manifest) RawManifest() ([]byte, error) { return m, nil }

// MediaType keeps the client from taking it for one of Docker's.
func (Manifest) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }
