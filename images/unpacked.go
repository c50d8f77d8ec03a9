package images

import (
	"io"

	"github.com/containerd/containerd/v2/pkg/archive/compression"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/store/cas"
)

// LayerSet returns the digests of all layers of some manifests in the store.
func LayerSet(store *cas.Store, manifests []digest.Digest) (map[digest.Digest]bool, error) {
	layers := map[digest.Digest]bool{}
	for _, name := range manifests {
		manifest, _, err := ReadManifest(store, name)
		if err != nil {
			return nil, err
		}
		for _, layer := range manifest.Layers {
			layers[layer.Digest] = true
		}
	}
	return layers, nil
}

// CopyDecompressed writes the content of a stored blob, which may or may not be compressed, without its compression.
func CopyDecompressed(w io.Writer, store *cas.Store, blob digest.Digest) error {
	stored, err := store.Reader(blob)
	if err != nil {
		return err
	}
	defer stored.Close()

	plain, err := compression.DecompressStream(stored)
	if err != nil {
		return err
	}
	defer plain.Close()

	_, err = io.Copy(w, plain)
	return err
}
