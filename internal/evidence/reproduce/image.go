package reproduce

import (
	"encoding/json"
	"io"
	"slices"

	"github.com/containerd/containerd/v2/pkg/archive/compression"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/store/archive"
)

// compareImage compares the digests of the two images. If the original image is still in the store, it also names the
// files that differ in the first differing layer.
func (c *comparison) compareImage() {
	if c.rebuilt.Image == nil {
		if c.original.Image != "" {
			c.add("", "it has built no image")
		}
		return
	}
	rebuiltImage := c.rebuilt.Image.Root.Digest
	if rebuiltImage == c.original.Image {
		return
	}
	c.add("", "its image was %s, and is %s", c.original.Image, rebuiltImage)

	before := c.layers(c.original.Image)
	after := c.layers(rebuiltImage)
	if slices.Equal(before, after) {
		c.add("", "the layers are the same, and the configuration is not")
	}
	for i := range min(len(before), len(after)) {
		if before[i] != after[i] {
			c.compareLayers(before[i], after[i], i+1)
			return
		}
	}
}

// compareLayers names the files that differ between two layers, unless the original layer cannot be read.
func (c *comparison) compareLayers(original, rebuilt digest.Digest, number int) {
	before := c.filesIn(original)
	if before == nil {
		return
	}
	after := c.filesIn(rebuilt)
	for _, path := range sortedKeys(before, after) {
		if before[path] != after[path] {
			c.add(path, "differs in layer %d of the image", number)
		}
	}
}

// layers returns the layers of a manifest, or of each manifest of an index in order. A document that cannot be read
// has no layers.
func (c *comparison) layers(root digest.Digest) []digest.Digest {
	var document struct{ Manifests, Layers []ocispec.Descriptor }
	if root.Validate() == nil {
		data, _ := c.blobs.Get(root)
		_ = json.Unmarshal(data, &document)
	}
	var all []digest.Digest
	for _, manifest := range document.Manifests {
		all = append(all, c.layers(manifest.Digest)...)
	}
	for _, layer := range document.Layers {
		all = append(all, layer.Digest)
	}
	return all
}

// filesIn returns the files of a layer by their absolute paths, or nil if the layer cannot be read.
func (c *comparison) filesIn(layer digest.Digest) map[string]artifact {
	stored, err := c.blobs.Reader(layer)
	if err != nil {
		return nil
	}
	defer stored.Close()
	uncompressed, err := compression.DecompressStream(stored)
	if err != nil {
		return nil
	}
	defer func() { _ = uncompressed.Close() }()

	files := map[string]artifact{}
	err = archive.Walk(uncompressed, func(entry archive.Entry, content io.Reader) error {
		sum, err := digest.FromReader(content)
		if err != nil {
			return err
		}
		subject := evidence.Subject{Digest: sum, Traits: evidence.Traits{Mode: entry.Mode.String()}}
		files["/"+entry.Path] = artifact{Subject: subject, link: entry.Link}
		return nil
	})
	if err != nil {
		return nil
	}
	return files
}
