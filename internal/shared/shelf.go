package shared

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Shelf keeps single blobs in a registry, in a repository for each owner below its address.
// Each has a tagged manifest of its own, which keeps the registry from collecting it.
type Shelf string

// OpenShelf asks nothing of the registry yet.
func OpenShelf(address string) (Shelf, error) {
	s := Shelf(strings.TrimSuffix(address, "/"))
	_, err := s.repository("")
	return s, err
}

// repository is opened for each call, as a client remembers for good what it has sent.
func (s Shelf) repository(owner string) (registry, error) {
	return openRegistry(string(s) + "/" + digest.FromString(owner).Encoded()[:32])
}

func holder(blob ocispec.Descriptor) []byte {
	blob = ocispec.Descriptor{MediaType: blobType, Digest: blob.Digest, Size: blob.Size}
	data, _ := json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest, Config: blob, Layers: []ocispec.Descriptor{blob},
	})
	return data
}

// shelfPatience is how long the registry may stay silent.
const shelfPatience = 30 * time.Second

// Put stores a blob.
func (s Shelf) Put(ctx context.Context, owner string, blob ocispec.Descriptor, open func() (io.ReadCloser, error)) error {
	r, err := s.repository(owner)
	if err != nil {
		return err
	}
	_, err = bounded(ctx, shelfPatience, blob.Size, func(ctx context.Context, alive func()) (bool, error) {
		if err := r.PutBlob(ctx, blob, false, func() (io.ReadCloser, error) {
			content, err := open()
			return metered{content, ctx, func(int) { alive() }}, err
		}); err != nil {
			return false, err
		}
		return true, r.PutEntry(ctx, "blob-"+blob.Digest.Encoded(), holder(blob))
	})
	return err
}

// Open fails with fs.ErrNotExist for a blob that is not there.
func (s Shelf) Open(ctx context.Context, owner string, d digest.Digest) (io.ReadCloser, error) {
	r, err := s.repository(owner)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	download := &download{cancel: cancel, silence: time.AfterFunc(shelfPatience, func() { cancel(fmt.Errorf("no answer for %s", shelfPatience)) })}
	defer download.silence.Stop()
	if download.content, err = r.Blob(ctx, ocispec.Descriptor{Digest: d}); err != nil {
		cancel(nil)
		return nil, err
	}
	return download, nil
}

// download gives up on a silent registry, but not on a slow reader.
type download struct {
	content io.ReadCloser
	silence *time.Timer
	cancel  context.CancelCauseFunc
}

func (d *download) Read(p []byte) (int, error) {
	d.silence.Reset(shelfPatience)
	defer d.silence.Stop()
	return d.content.Read(p)
}

func (d *download) Close() error {
	defer d.cancel(nil)
	return d.content.Close()
}

// Remove leaves a blob to the registry's garbage collection.
func (s Shelf) Remove(ctx context.Context, owner string, blob ocispec.Descriptor) error {
	r, err := s.repository(owner)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, shelfPatience)
	defer cancel()
	return r.removeEntry(ctx, "", holder(blob))
}
