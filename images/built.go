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

// isDocument reports whether a blob is an index or a manifest, as against a layer or a configuration.
func isDocument(blob ocispec.Descriptor) bool {
	return ctdimages.IsIndexType(blob.MediaType) || ctdimages.IsManifestType(blob.MediaType)
}

// ReadArchive stores the one image in an OCI archive, such as BuildKit exports after a build.
func ReadArchive(store *cas.Store, r io.Reader) (*job.Image, error) {
	var index ocispec.Index
	err := archive.Walk(r, func(entry archive.Entry, content io.Reader) error {
		if entry.Path == ocispec.ImageIndexFile {
			return json.NewDecoder(content).Decode(&index)
		}
		if !entry.Mode.IsRegular() || !strings.HasPrefix(entry.Path, ocispec.ImageBlobsDir+"/") {
			return nil
		}
		_, err := store.Write("", func(w io.Writer) error {
			_, err := io.Copy(w, content)
			return err
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(index.Manifests) != 1 {
		return nil, fmt.Errorf("the build gave %d images", len(index.Manifests))
	}
	image := &job.Image{Root: bare(index.Manifests[0])}
	return image, addTree(store, image, image.Root, map[digest.Digest]bool{})
}

// ReadManifest returns a manifest that is in the store, and its size.
func ReadManifest(store *cas.Store, d digest.Digest) (manifest ocispec.Manifest, size int64, err error) {
	data, err := store.Get(d)
	if err != nil {
		return manifest, 0, err
	}
	err = json.Unmarshal(data, &manifest)
	return manifest, int64(len(data)), err
}

// bare returns a descriptor without its annotations, platform and inline data.
func bare(blob ocispec.Descriptor) ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: blob.MediaType, Digest: blob.Digest, Size: blob.Size}
}

// addTree adds a blob to the image's Blobs, after all the blobs that it refers to.
func addTree(store *cas.Store, image *job.Image, blob ocispec.Descriptor, seen map[digest.Digest]bool) error {
	if seen[blob.Digest] {
		return nil
	}
	seen[blob.Digest] = true
	if isDocument(blob) {
		data, err := store.Get(blob.Digest)
		if err != nil {
			return err
		}
		var doc document
		if err := json.Unmarshal(data, &doc); err != nil {
			return err
		}
		for _, child := range doc.children() {
			if err := addTree(store, image, child, seen); err != nil {
				return err
			}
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
	if err := addFile(out, ocispec.ImageLayoutFile, layout); err != nil {
		return err
	}
	if err := addFile(out, ocispec.ImageIndexFile, index); err != nil {
		return err
	}
	for _, blob := range image.Blobs {
		if err := startFile(out, blobFile(blob), blob.Size); err != nil {
			return err
		}
		if err := store.Copy(out, blob.Digest); err != nil {
			return err
		}
	}
	return out.Close()
}

func startFile(out *tar.Writer, name string, size int64) error {
	return out.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644, ModTime: archive.Epoch})
}

func addFile(out *tar.Writer, name string, data []byte) error {
	if err := startFile(out, name, int64(len(data))); err != nil {
		return err
	}
	_, err := out.Write(data)
	return err
}

// ErrNoArchive is the error for a file that does not begin like an archive that WriteArchive wrote.
var ErrNoArchive = errors.New("it is no OCI archive")

// CheckArchive returns the digest of the one image in an archive. It refuses a blob that does not match its name.
// It also refuses any file that is no part of an OCI layout, as that could lead a tool to load another image.
func CheckArchive(r io.Reader) (digest.Digest, error) {
	var index ocispec.Index
	seen := map[string]bool{}
	err := archive.WalkAll(r, func(entry archive.Entry, content io.Reader) error {
		if len(seen) == 0 && entry.Path != ocispec.ImageLayoutFile {
			return ErrNoArchive
		}
		hex, isBlob := strings.CutPrefix(entry.Path, ocispec.ImageBlobsDir+"/sha256/")
		isInLayout := isBlob || entry.Path == ocispec.ImageLayoutFile || entry.Path == ocispec.ImageIndexFile
		if seen[entry.Path] || !entry.Mode.IsRegular() || !isInLayout {
			return fmt.Errorf("the archive's entry %.100q is no part of the image", entry.Path)
		}
		seen[entry.Path] = true

		if entry.Path == ocispec.ImageIndexFile {
			return json.NewDecoder(io.LimitReader(content, maxDocument)).Decode(&index)
		}
		found, err := digest.FromReader(content)
		if err != nil {
			return err
		}
		if isBlob && found.Encoded() != hex {
			return fmt.Errorf("the archive's blob %.12s was altered", hex)
		}
		return nil
	})
	if len(seen) == 0 {
		return "", ErrNoArchive
	}
	if err != nil {
		return "", err
	}

	roots := index.Manifests
	if len(roots) != 1 || roots[0].Digest.Validate() != nil || !seen[blobFile(roots[0])] {
		return "", errors.New("the archive does not hold exactly one image")
	}
	return roots[0].Digest, nil
}
