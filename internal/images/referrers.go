package images

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/internal/fault"
)

// Attachment is a kind of OCI referrer that holds named files.
type Attachment struct {
	ArtifactType, FileType string
	// MaxSize bounds the files of one referrer together.
	MaxSize int64
}

// transferTime bounds all the requests for one referrer.
const transferTime = 10 * patience

// atOrigin talks to a reference's own registry, and never to a mirror.
func atOrigin(ctx context.Context, ref Ref, what string, talk func(context.Context, name.Repository) error) error {
	place, err := parseEndpoint(ref.registry)
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, transferTime)
	defer cancel()
	if err = talk(limited, place.registry.Repo(ref.repository)); err == nil || ctx.Err() != nil {
		return err
	}
	cause, _ := diagnose(place.registry.Name(), ref, "", err)
	return fault.WithFix(fmt.Errorf("cannot %s %s: %s", what, ref, cause), fmt.Sprintf("check the name and the network, and log in with `docker login %s`", place.registry.Name()))
}

// Attach makes files a referrer of an image that is in the reference's repository.
func (a Attachment) Attach(ctx context.Context, ref Ref, image ocispec.Descriptor, files map[string][]byte) error {
	empty := ocispec.DescriptorEmptyJSON
	manifest := ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest, ArtifactType: a.ArtifactType, Config: bare(empty),
		Subject: &image, Annotations: map[string]string{ocispec.AnnotationCreated: time.Now().UTC().Format(time.RFC3339Nano)},
	}
	blobs := [][]byte{empty.Data}
	for _, title := range slices.Sorted(maps.Keys(files)) {
		data := files[title]
		blobs, manifest.Layers = append(blobs, data), append(manifest.Layers, ocispec.Descriptor{
			MediaType: a.FileType, Digest: digest.FromBytes(data), Size: int64(len(data)), Annotations: map[string]string{ocispec.AnnotationTitle: title},
		})
	}
	data, _ := json.Marshal(manifest)
	return atOrigin(ctx, ref, "attach the evidence to", func(ctx context.Context, repository name.Repository) error {
		pusher, err := remote.NewPusher(RegistryOptions...)
		for _, blob := range blobs {
			if err == nil {
				err = pusher.Upload(ctx, repository, static.NewLayer(blob, types.MediaType(a.FileType)))
			}
		}
		if err != nil {
			return err
		}
		return pusher.Put(ctx, repository.Digest(digest.FromBytes(data).String()), Manifest(data))
	})
}

// Current returns the digest that a reference has at its own registry.
func Current(ctx context.Context, ref Ref) (d digest.Digest, err error) {
	if d = ref.digest; d != "" {
		return d, nil
	}
	err = atOrigin(ctx, ref, "look up", func(ctx context.Context, repository name.Repository) error {
		found, err := remote.Get(repository.Tag(ref.tag), append(slices.Clip(RegistryOptions), remote.WithContext(ctx))...)
		if err == nil {
			d = digest.FromBytes(found.Manifest)
		}
		return err
	})
	return d, err
}

// List returns the referrers of this kind that an image has, newest first.
func (a Attachment) List(ctx context.Context, ref Ref, image digest.Digest) (list []digest.Digest, err error) {
	err = atOrigin(ctx, ref, "list the evidence of", func(ctx context.Context, repository name.Repository) error {
		found, err := remote.Referrers(repository.Digest(image.String()), append(slices.Clip(RegistryOptions), remote.WithContext(ctx))...)
		if err != nil {
			return err
		}
		var index ocispec.Index
		if data, err := found.RawManifest(); err != nil || json.Unmarshal(data, &index) != nil {
			return errors.Join(err, errors.New("its list of referrers is malformed"))
		}
		slices.SortStableFunc(index.Manifests, func(a, b ocispec.Descriptor) int {
			return strings.Compare(b.Annotations[ocispec.AnnotationCreated], a.Annotations[ocispec.AnnotationCreated])
		})
		for _, referrer := range index.Manifests {
			if referrer.ArtifactType == a.ArtifactType {
				list = append(list, referrer.Digest)
			}
		}
		return nil
	})
	return list, err
}

// Fetch returns the files of a referrer.
func (a Attachment) Fetch(ctx context.Context, ref Ref, referrer digest.Digest) (map[string][]byte, error) {
	files, left := map[string][]byte{}, a.MaxSize
	return files, atOrigin(ctx, ref, "fetch the evidence of", func(ctx context.Context, repository name.Repository) error {
		puller, _ := remote.NewPuller(RegistryOptions...)
		found, err := puller.Get(ctx, repository.Digest(referrer.String()))
		if err != nil {
			return err
		}
		var manifest ocispec.Manifest
		if err := json.Unmarshal(found.Manifest, &manifest); err != nil {
			return err
		}
		for _, file := range manifest.Layers {
			layer, err := puller.Layer(ctx, repository.Digest(file.Digest.String()))
			if err != nil {
				return err
			}
			body, err := layer.Compressed()
			if err != nil {
				return err
			}
			data, err := io.ReadAll(io.LimitReader(body, left+1))
			if _ = body.Close(); err != nil {
				return err
			} else if left -= int64(len(data)); left < 0 {
				return fmt.Errorf("it is larger than %d MiB", a.MaxSize>>20)
			}
			files[file.Annotations[ocispec.AnnotationTitle]] = data
		}
		return nil
	})
}
