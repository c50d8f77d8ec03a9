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
	"github.com/ingot-ci/ingot/job"
)

// compareImage names the files of the first layer that differs, if this home still has the original.
func (c *comparison) compareImage(image *job.Image) {
	if image.Root.Digest == c.original.Image {
		return
	}
	c.add("", "its image was %s, and is %s", c.original.Image, image.Root.Digest)
	before := c.layers(c.original.Image)
	after := c.layers(image.Root.Digest)
	if slices.Equal(before, after) {
		c.add("", "the layers are the same, and the configuration is not")
	}
	for i := range min(len(before), len(after)) {
		if before[i] == after[i] {
			continue
		}
		was := c.filesIn(before[i])
		is := c.filesIn(after[i])
		for _, path := range keysOf(was, is) {
			if was != nil && was[path] != is[path] {
				c.add(path, "differs in layer %d of the image", i+1)
			}
		}
		return
	}
}

// layers returns those of all platforms in turn.
func (c *comparison) layers(root digest.Digest) (all []digest.Digest) {
	var document struct{ Manifests, Layers []ocispec.Descriptor }
	if root.Validate() == nil {
		data, _ := c.blobs.Get(root)
		_ = json.Unmarshal(data, &document)
	}
	for _, manifest := range document.Manifests {
		all = append(all, c.layers(manifest.Digest)...)
	}
	for _, layer := range document.Layers {
		all = append(all, layer.Digest)
	}
	return all
}

// filesIn returns nil for a layer that cannot be read.
func (c *comparison) filesIn(layer digest.Digest) map[string]artifact {
	stored, err := c.blobs.Reader(layer)
	if err != nil {
		return nil
	}
	defer stored.Close()
	plain, err := compression.DecompressStream(stored)
	if err != nil {
		return nil
	}
	defer func() { _ = plain.Close() }()
	files := map[string]artifact{}
	if archive.Walk(plain, func(entry archive.Entry, content io.Reader) error {
		sum, err := digest.FromReader(content)
		files["/"+entry.Path] = artifact{
			evidence.Subject{Digest: sum, Traits: evidence.Traits{Mode: entry.Mode.String()}},
			entry.Link,
		}
		return err
	}) != nil {
		return nil
	}
	return files
}
