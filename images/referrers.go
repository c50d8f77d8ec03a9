package images

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/images/distribution"
	"github.com/ingot-ci/ingot/internal/fault"
)

// Attachment describes one kind of OCI referrer: a manifest of named files, which a registry keeps with an image.
type Attachment struct {
	// ArtifactType is the type of the referrer, and FileType is the media type of each of its files.
	ArtifactType string
	FileType     string
	// MaxSize bounds the total size of the files of one referrer.
	MaxSize int64
}

// typeAnnotation holds a referrer's type in a registry that refuses the field artifactType.
const typeAnnotation = "io.ingot.artifact.type"

// readAtOrigin makes a request of a reference's own registry, and never of a mirror. what is the verb for the
// message of a failure, such as "look up".
func readAtOrigin(ctx context.Context, ref Ref, what string, request request) error {
	place, err := parseEndpoint(ref.registry)
	if err != nil {
		return err
	}
	err = request(distribution.New(distribution.Patience), place.registry.Repo(ref.repository))
	if err == nil || ctx.Err() != nil {
		return err
	}
	host := place.registry.Name()
	cause, _ := diagnose(host, ref, "", err)
	return fault.WithFix(fmt.Errorf("cannot %s %s: %s", what, ref, cause),
		fmt.Sprintf("check the name and the network, and log in with `docker login %s`", host))
}

// Attach makes files a referrer of an image that is in the reference's repository.
func (a Attachment) Attach(ctx context.Context, ref Ref, image ocispec.Descriptor, files map[string][]byte) error {
	place, err := parseEndpoint(ref.registry)
	if err != nil {
		return err
	}
	err = a.send(ctx, place.registry.Repo(ref.repository), image, files)
	if err == nil || ctx.Err() != nil {
		return err
	}
	cause, fix := diagnoseWrite(place.registry.Name(), ref, err)
	return fault.WithFix(fmt.Errorf("cannot attach the evidence to %s: %s", ref, cause), fix)
}

func (a Attachment) send(
	ctx context.Context, repository name.Repository, image ocispec.Descriptor, files map[string][]byte,
) error {
	client := distribution.New(distribution.Patience)
	manifest := ocispec.Manifest{
		Versioned:    specs.Versioned{SchemaVersion: 2},
		MediaType:    ocispec.MediaTypeImageManifest,
		ArtifactType: a.ArtifactType,
		Config:       bare(ocispec.DescriptorEmptyJSON),
		Subject:      &image,
		Annotations:  map[string]string{ocispec.AnnotationCreated: time.Now().UTC().Format(time.RFC3339Nano)},
	}
	for _, title := range slices.Sorted(maps.Keys(files)) {
		data := files[title]
		if err := client.PutBytes(ctx, repository, data); err != nil {
			return err
		}
		manifest.Layers = append(manifest.Layers, ocispec.Descriptor{
			MediaType:   a.FileType,
			Digest:      digest.FromBytes(data),
			Size:        int64(len(data)),
			Annotations: map[string]string{ocispec.AnnotationTitle: title},
		})
	}
	put := func(config []byte) error {
		if err := client.PutBytes(ctx, repository, config); err != nil {
			return err
		}
		data, err := json.Marshal(manifest)
		if err != nil {
			return err
		}
		return client.PutManifest(ctx, repository.Digest(digest.FromBytes(data).String()), manifest.MediaType, data)
	}
	err := put(ocispec.DescriptorEmptyJSON.Data)
	status := distribution.Status(err)
	if status != http.StatusBadRequest && status != http.StatusUnsupportedMediaType {
		return err
	}
	// GitLab's registry refuses types that are not on its list, so the referrer is sent again without a type.
	// The standard form is tried first because other tools search by artifactType.
	manifest.ArtifactType = ""
	manifest.Config = distribution.BlankConfigDescriptor()
	manifest.Annotations[typeAnnotation] = a.ArtifactType
	return put([]byte(distribution.BlankConfig))
}

// Current returns the digest that a reference has at its own registry.
func Current(ctx context.Context, ref Ref) (d digest.Digest, err error) {
	if ref.digest != "" {
		return ref.digest, nil
	}
	err = readAtOrigin(ctx, ref, "look up", func(client *distribution.Client, repository name.Repository) error {
		d, err = client.Digest(ctx, repository.Tag(ref.tag))
		return err
	})
	return d, err
}

// List returns the referrers of this kind that an image has, newest first.
func (a Attachment) List(ctx context.Context, ref Ref, image digest.Digest) (list []digest.Digest, err error) {
	var referrers []ocispec.Descriptor
	request := func(client *distribution.Client, repository name.Repository) error {
		referrers, err = client.Referrers(ctx, repository.Digest(image.String()))
		return err
	}
	if err := readAtOrigin(ctx, ref, "list the evidence of", request); err != nil {
		return nil, err
	}
	slices.SortStableFunc(referrers, func(a, b ocispec.Descriptor) int {
		return strings.Compare(b.Annotations[ocispec.AnnotationCreated], a.Annotations[ocispec.AnnotationCreated])
	})
	for _, referrer := range referrers {
		if referrer.ArtifactType == a.ArtifactType || referrer.Annotations[typeAnnotation] == a.ArtifactType {
			list = append(list, referrer.Digest)
		}
	}
	return list, nil
}

// Fetch returns the files of a referrer.
func (a Attachment) Fetch(ctx context.Context, ref Ref, referrer digest.Digest) (map[string][]byte, error) {
	files := map[string][]byte{}
	request := func(client *distribution.Client, repository name.Repository) error {
		data, err := client.Manifest(ctx, repository.Digest(referrer.String()))
		if err != nil {
			return err
		}
		var manifest ocispec.Manifest
		if err := json.Unmarshal(data, &manifest); err != nil {
			return err
		}
		left := a.MaxSize
		for _, file := range manifest.Layers {
			body, err := client.OpenBlob(ctx, repository, file.Digest)
			if err != nil {
				return err
			}
			content, err := io.ReadAll(io.LimitReader(body, left+1))
			_ = body.Close()
			if err != nil {
				return err
			}
			left -= int64(len(content))
			if left < 0 {
				return fmt.Errorf("it is larger than %d MiB", a.MaxSize>>20)
			}
			files[file.Annotations[ocispec.AnnotationTitle]] = content
		}
		return nil
	}
	return files, readAtOrigin(ctx, ref, "fetch the evidence of", request)
}
