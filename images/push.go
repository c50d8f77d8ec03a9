package images

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/ingot-ci/ingot/images/distribution"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// Push sends a built image to its registry, and never to a mirror. If the reference has a tag, the tag is moved
// last.
func (s *Store) Push(ctx context.Context, image *job.Image, ref Ref) error {
	if s.registries.offline {
		return fault.Mistake(fmt.Errorf("--offline forbids pushing %s", ref), "")
	}
	place, err := parseEndpoint(ref.registry)
	if err != nil {
		return err
	}
	err = s.send(ctx, image, place.registry.Repo(ref.repository), ref.tag)
	if err == nil {
		// The push has succeeded whether or not this is recorded. Without the record, a later run asks the registry.
		_ = s.noteServed(ref, image.Root.Digest)
		return nil
	}
	if ctx.Err() != nil || errors.Is(err, cas.ErrDamaged) {
		return err
	}
	cause, fix := diagnoseWrite(place.registry.Name(), ref, err)
	return fault.WithFix(fmt.Errorf("cannot push %s: %s", ref, cause), fix+"; the build is cached for the next try")
}

// send uploads an image's blobs in their order, in which each manifest comes after the blobs that it refers to.
func (s *Store) send(ctx context.Context, image *job.Image, repository name.Repository, tag string) error {
	client := distribution.New(distribution.Patience)
	for _, blob := range image.Blobs {
		if !isDocument(blob) {
			open := func() (io.ReadCloser, error) { return s.blobs.Reader(blob.Digest) }
			if err := client.PutBlob(ctx, repository, blob, open); err != nil {
				return err
			}
			continue
		}
		data, err := s.blobs.Get(blob.Digest)
		if err != nil {
			return err
		}
		var target name.Reference = repository.Digest(blob.Digest.String())
		if blob.Digest == image.Root.Digest && tag != "" {
			target = repository.Tag(tag)
		}
		if err := client.PutManifest(ctx, target, blob.MediaType, data); err != nil {
			return err
		}
	}
	return nil
}

// At returns the reference to a built image, by digest, in the repository of r.
func (r Ref) At(image *job.Image) Ref {
	return Ref{registry: r.registry, repository: r.repository, digest: image.Root.Digest}
}
