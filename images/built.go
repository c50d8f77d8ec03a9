package images

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	ctdimages "github.com/containerd/containerd/v2/core/images"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/internal/store/cas"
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

// ReadManifest returns one that is in the store, and its size.
func ReadManifest(store *cas.Store, d digest.Digest) (manifest ocispec.Manifest, size int64, err error) {
	data, err := store.Get(d)
	if err == nil {
		err = json.Unmarshal(data, &manifest)
	}
	return manifest, int64(len(data)), err
}

func bare(blob ocispec.Descriptor) ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: blob.MediaType, Digest: blob.Digest, Size: blob.Size}
}

func addTree(store *cas.Store, image *job.Image, blob ocispec.Descriptor, seen map[string]bool) error {
	if seen[blob.Digest.String()] {
		return nil
	}
	seen[blob.Digest.String()] = true
	if isDocument(blob) {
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
	index, _ := json.Marshal(ocispec.Index{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageIndex,
		Manifests: []ocispec.Descriptor{root},
	})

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
		if err := add(file.name, int64(len(file.data)), func() error {
			_, err := out.Write(file.data)
			return err
		}); err != nil {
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
		case seen[entry.Path] || !entry.Mode.IsRegular() ||
			!isBlob && entry.Path != ocispec.ImageLayoutFile && entry.Path != ocispec.ImageIndexFile:
			return fmt.Errorf("the archive's entry %.100q is no part of the image", entry.Path)
		}
		seen[entry.Path] = true
		if entry.Path == ocispec.ImageIndexFile {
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
	case len(index.Manifests) != 1 ||
		index.Manifests[0].Digest.Validate() != nil || !seen[blobFile(index.Manifests[0])]:
		return "", errors.New("the archive does not hold exactly one image")
	}
	return index.Manifests[0].Digest, nil
}
