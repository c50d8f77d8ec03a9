package agent

import (
	"context"
	"io"
	"io/fs"
	"time"

	"connectrpc.com/connect"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

// serverCache is the server as a shared.Place. A cache that is away is only a miss, so it is not waited for.
type serverCache struct{ api.Mirror }

const cachePatience = 2 * time.Second

func (s serverCache) Entry(ctx context.Context, tag string) ([]byte, error) {
	entry, err := api.GetEntry.Insist(ctx, s.Client, cachePatience, api.CacheEntry{Tag: tag})
	if err == nil && entry.Data == nil {
		return nil, fs.ErrNotExist
	}
	return entry.Data, err
}

func (s serverCache) PutEntry(ctx context.Context, tag string, data []byte) error {
	_, err := api.PutEntry.Insist(ctx, s.Client, cachePatience, api.CacheEntry{Tag: tag, Data: data})
	return err
}

func (s serverCache) Blob(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	content, err := s.Open(ctx, api.GetBlob, blob.Digest, nil, nil)
	if code := connect.CodeOf(err); code == connect.CodeNotFound || code == connect.CodePermissionDenied {
		return nil, fs.ErrNotExist
	}
	return content, err
}

func (s serverCache) PutBlob(
	ctx context.Context,
	blob ocispec.Descriptor,
	_ bool,
	open func() (io.ReadCloser, error),
) error {
	missing, err := api.MissingBlobs.Insist(ctx, s.Client, cachePatience, api.Digests{Digests: []digest.Digest{blob.Digest}})
	if err != nil || len(missing.Digests) == 0 {
		return err
	}
	content, err := open()
	if err != nil {
		return err
	}
	return s.Put(ctx, s.Project, blob.Digest, content)
}
