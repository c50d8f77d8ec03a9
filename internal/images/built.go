package images

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	ctdimages "github.com/containerd/containerd/v2/core/images"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/internal/archive"
	"github.com/ingot-ci/ingot/internal/cas"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/job"
)

func isDocument(blob ocispec.Descriptor) bool {
	return ctdimages.IsIndexType(blob.MediaType) || ctdimages.IsManifestType(blob.MediaType)
}

// ReadArchive stores the one image of an OCI archive, as BuildKit streams it.
func ReadArchive(store *cas.Store, r io.Reader) (*job.Image, error) {
	var index ocispec.Index
	err := archive.Walk(r, func(entry archive.Entry, content io.Reader) (err error) {
		switch {
		case entry.Path == ocispec.ImageIndexFile:
			err = json.NewDecoder(content).Decode(&index)
		case entry.Mode.IsRegular() && strings.HasPrefix(entry.Path, ocispec.ImageBlobsDir+"/"):
			_, err = store.Write("", func(w io.Writer) error {
				_, err := io.Copy(w, content)
				return err
			})
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(index.Manifests) != 1 {
		return nil, fmt.Errorf("the build gave %d images", len(index.Manifests))
	}
	image := &job.Image{Root: bare(index.Manifests[0])}
	return image, addTree(store, image, image.Root, map[string]bool{})
}

func bare(blob ocispec.Descriptor) ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: blob.MediaType, Digest: blob.Digest, Size: blob.Size}
}

func addTree(store *cas.Store, image *job.Image, blob ocispec.Descriptor, seen map[string]bool) error {
	if seen[blob.Digest.String()] {
		return nil
	}
	if seen[blob.Digest.String()] = true; isDocument(blob) {
		var doc document
		data, err := store.Get(blob.Digest)
		if err == nil {
			err = json.Unmarshal(data, &doc)
		}
		for _, child := range doc.children() {
			err = errors.Join(err, addTree(store, image, child, seen))
		}
		if err != nil {
			return err
		}
	}
	image.Blobs = append(image.Blobs, bare(blob))
	return nil
}

// WriteArchive writes a built image as an OCI archive. The name may be empty.
func WriteArchive(store *cas.Store, image *job.Image, name string, w io.Writer) error {
	root := image.Root
	if name != "" {
		root.Annotations = map[string]string{ocispec.AnnotationRefName: name, ctdimages.AnnotationImageName: name}
	}
	layout, _ := json.Marshal(ocispec.ImageLayout{Version: ocispec.ImageLayoutVersion})
	index, _ := json.Marshal(ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex, Manifests: []ocispec.Descriptor{root}})

	out := tar.NewWriter(w)
	add := func(name string, size int64, content func() error) error {
		if err := out.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644, ModTime: archive.Epoch}); err != nil {
			return err
		}
		return content()
	}
	for _, file := range []struct {
		name string
		data []byte
	}{{ocispec.ImageLayoutFile, layout}, {ocispec.ImageIndexFile, index}} {
		if err := add(file.name, int64(len(file.data)), func() error { _, err := out.Write(file.data); return err }); err != nil {
			return err
		}
	}
	for _, blob := range image.Blobs {
		if err := add(blobFile(blob), blob.Size, func() error { return store.Copy(out, blob.Digest) }); err != nil {
			return err
		}
	}
	return out.Close()
}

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
	pusher, err := remote.NewPusher(registryOptions...)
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

// ErrNoArchive is the error for a file that does not begin as WriteArchive's do.
var ErrNoArchive = errors.New("it is no OCI archive")

// CheckArchive returns the digest of the one image in an archive. It refuses a
// damaged blob, and any other file, by which a tool could be led to another image.
func CheckArchive(r io.Reader) (digest.Digest, error) {
	var index ocispec.Index
	seen := map[string]bool{}
	visit := func(entry archive.Entry, content io.Reader) error {
		hex, isBlob := strings.CutPrefix(entry.Path, ocispec.ImageBlobsDir+"/sha256/")
		switch {
		case len(seen) == 0 && entry.Path != ocispec.ImageLayoutFile:
			return ErrNoArchive
		case seen[entry.Path] || !entry.Mode.IsRegular() || !isBlob && entry.Path != ocispec.ImageLayoutFile && entry.Path != ocispec.ImageIndexFile:
			return fmt.Errorf("the archive's entry %.100q is no part of the image", entry.Path)
		}
		if seen[entry.Path] = true; entry.Path == ocispec.ImageIndexFile {
			return json.NewDecoder(io.LimitReader(content, maxDocument)).Decode(&index)
		}
		found, err := digest.FromReader(content)
		if err == nil && isBlob && found.Encoded() != hex {
			err = fmt.Errorf("the archive's blob %.12s was altered", hex)
		}
		return err
	}
	err := archive.WalkAll(r, visit)
	switch {
	case len(seen) == 0:
		return "", ErrNoArchive
	case err != nil:
		return "", err
	case len(index.Manifests) != 1 || index.Manifests[0].Digest.Validate() != nil || !seen[blobFile(index.Manifests[0])]:
		return "", errors.New("the archive does not hold exactly one image")
	}
	return index.Manifests[0].Digest, nil
}
