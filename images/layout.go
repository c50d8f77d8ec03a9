package images

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	ctdimages "github.com/containerd/containerd/v2/core/images"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

func readJSON[T any](files fileSet, name string, into *T) error {
	file, err := files.open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := json.NewDecoder(io.LimitReader(file, maxDocument)).Decode(into); err != nil {
		return fmt.Errorf("%s is malformed: %w", name, err)
	}
	return nil
}

// layout copies the image out of an OCI layout. An image with a single root keeps its digest. Several roots must be
// the platforms of one image, and get a new index.
func (in *importer) layout(ctx context.Context) (ocispec.Descriptor, error) {
	var index ocispec.Index
	if err := readJSON(in.files, ocispec.ImageIndexFile, &index); err != nil {
		return ocispec.Descriptor{}, err
	}
	roots := in.preferNamed(index.Manifests)
	if len(roots) == 0 || len(roots) > 1 && !haveDistinctPlatforms(roots) {
		return ocispec.Descriptor{}, fmt.Errorf("it holds %d images, and not exactly one is named %q",
			len(index.Manifests), in.ref.tag)
	}

	for _, root := range roots {
		if err := in.copyTree(ctx, root, 0); err != nil {
			return root, err
		}
	}
	if len(roots) == 1 {
		return roots[0], nil
	}
	index.Manifests = roots
	index.MediaType = ocispec.MediaTypeImageIndex
	return writeJSON(in, index.MediaType, index)
}

// preferNamed returns the roots that have the name or the tag of the import. If there are none, it returns all.
func (in *importer) preferNamed(roots []ocispec.Descriptor) []ocispec.Descriptor {
	var named []ocispec.Descriptor
	for _, root := range roots {
		name := root.Annotations[ocispec.AnnotationRefName]
		ref, err := ParseRef(name)
		if name == in.ref.tag || err == nil && ref == in.ref {
			named = append(named, root)
		}
	}
	if len(named) == 0 {
		return roots
	}
	return named
}

func haveDistinctPlatforms(roots []ocispec.Descriptor) bool {
	platforms := map[string]bool{}
	for _, root := range roots {
		if root.Platform != nil {
			platforms[formatPlatform(*root.Platform)] = true
		}
	}
	return len(platforms) == len(roots)
}

// blobFile returns the path of a blob in an OCI layout.
func blobFile(blob ocispec.Descriptor) string {
	if blob.Digest.Validate() != nil {
		return string(blob.Digest)
	}
	return path.Join(ocispec.ImageBlobsDir, blob.Digest.Algorithm().String(), blob.Digest.Encoded())
}

// copyTree copies a blob of the layout into the store, with all the blobs that it refers to.
func (in *importer) copyTree(ctx context.Context, blob ocispec.Descriptor, depth int) error {
	if slices.ContainsFunc(in.blobs, func(done ocispec.Descriptor) bool { return done.Digest == blob.Digest }) {
		return nil
	}
	if depth > maxIndexDepth+1 {
		return fmt.Errorf("it has more than %d levels of index", maxIndexDepth)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	file, err := in.files.open(blobFile(blob))
	if err != nil {
		return err
	}
	err = in.store.storeChecked(blob, file)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	in.blobs = append(in.blobs, blob)
	if !isDocument(blob) {
		return nil
	}
	var doc document
	if err := readJSON(in.files, blobFile(blob), &doc); err != nil {
		return err
	}
	// A saved image keeps its whole index, but only the platforms that were pulled.
	doc.Manifests = slices.DeleteFunc(doc.Manifests,
		func(d ocispec.Descriptor) bool { return !in.files.has(blobFile(d)) })
	for _, child := range doc.children() {
		if err := in.copyTree(ctx, child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// savedImage is an image in the format that `docker save` wrote before OCI layouts.
type savedImage struct {
	Config string
	Layers []string
}

// savedImages reads the manifest that `docker save` wrote. It returns nil for files in any other format.
func savedImages(files fileSet) []savedImage {
	var images []savedImage
	if readJSON(files, "manifest.json", &images) != nil || len(images) == 0 || images[0].Config == "" {
		return nil
	}
	return images
}

// saved copies the image out of what `docker save` wrote, and makes an OCI manifest for it.
func (in *importer) saved() (ocispec.Descriptor, error) {
	images := savedImages(in.files)
	if len(images) != 1 {
		return ocispec.Descriptor{}, fmt.Errorf("it holds %d images; save one at a time", len(images))
	}
	config, err := in.copyFile(ocispec.MediaTypeImageConfig, images[0].Config)
	if err != nil {
		return config, err
	}
	layers := make([]ocispec.Descriptor, len(images[0].Layers))
	for i, name := range images[0].Layers {
		// The layer may or may not be compressed. This media type makes containerd look at its first bytes.
		layers[i], err = in.copyFile(ctdimages.MediaTypeDockerSchema2Layer, name)
		if err != nil {
			return layers[i], err
		}
	}
	return in.manifest(config, layers)
}

func (in *importer) copyFile(mediaType, name string) (ocispec.Descriptor, error) {
	return in.write(mediaType, func(w io.Writer) error {
		return copyFrom(w, func() (io.ReadCloser, error) { return in.files.open(name) })
	})
}
