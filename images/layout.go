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

// layout copies the image out of an OCI layout, and keeps its digest.
func (in *importer) layout(ctx context.Context) (ocispec.Descriptor, error) {
	var index ocispec.Index
	if err := readJSON(in.files, ocispec.ImageIndexFile, &index); err != nil {
		return ocispec.Descriptor{}, err
	}
	roots := index.Manifests
	if named := slices.DeleteFunc(slices.Clone(roots), func(d ocispec.Descriptor) bool { return !in.isNamed(d) }); len(named) > 0 {
		roots = named
	}
	platforms := map[string]bool{}
	for _, root := range roots {
		if root.Platform != nil {
			platforms[formatPlatform(*root.Platform)] = true
		}
	}
	if len(roots) == 0 || len(roots) > 1 && len(platforms) != len(roots) {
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

func (in *importer) isNamed(root ocispec.Descriptor) bool {
	name := root.Annotations[ocispec.AnnotationRefName]
	full, err := ParseRef(name)
	return name == in.ref.tag || err == nil && full == in.ref
}

func blobFile(blob ocispec.Descriptor) string {
	if blob.Digest.Validate() != nil {
		return string(blob.Digest)
	}
	return path.Join(ocispec.ImageBlobsDir, blob.Digest.Algorithm().String(), blob.Digest.Encoded())
}

func (in *importer) copyTree(ctx context.Context, blob ocispec.Descriptor, depth int) error {
	if slices.ContainsFunc(in.blobs, func(done ocispec.Descriptor) bool { return done.Digest == blob.Digest }) {
		return nil
	}
	if depth > maxIndexDepth+1 {
		return fmt.Errorf("it has more than %d levels of index", maxIndexDepth)
	}
	file, err := in.files.open(blobFile(blob))
	if err != nil {
		return err
	}
	if err := errors.Join(ctx.Err(), in.store.storeChecked(blob, file), file.Close()); err != nil {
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

// savedImages returns nothing for files in any other format.
func savedImages(files fileSet) []savedImage {
	var images []savedImage
	if readJSON(files, "manifest.json", &images) != nil || len(images) == 0 || images[0].Config == "" {
		return nil
	}
	return images
}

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
		// With this type, whoever unpacks the layer finds out if it is compressed.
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
