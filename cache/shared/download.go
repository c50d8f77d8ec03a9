package shared

import (
	"context"
	"errors"
	"io"
	"io/fs"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/ingot-ci/ingot/images/distribution"
)

// Fetch downloads any of the given blobs that the local store lacks, and reports whether the store then has them all.
// what names the blobs in progress events.
func (c *Cache) Fetch(ctx context.Context, what string, blobs ...ocispec.Descriptor) bool {
	var missing []ocispec.Descriptor
	for _, blob := range blobs {
		if !c.Blobs.Keep(blob) {
			missing = append(missing, blob)
		}
	}
	meter := c.newMeter(what, false, missing)
	defer meter.end()

	var group errgroup.Group
	group.SetLimit(parallelBlobs)
	for _, blob := range missing {
		group.Go(func() error { return c.fetchBlob(ctx, blob, meter) })
	}
	return group.Wait() == nil
}

// fetchBlob downloads one blob, and warns of a failure.
func (c *Cache) fetchBlob(ctx context.Context, blob ocispec.Descriptor, meter *progressMeter) error {
	release, err := c.downloads.acquire(ctx, blob)
	if err != nil {
		return err
	}
	defer release()

	// Another job may have downloaded the blob while this one waited.
	if c.Blobs.Keep(blob) {
		return nil
	}
	if blob.Digest.Validate() != nil || !c.mayHave(blob) {
		return fs.ErrNotExist
	}

	err = doWithWatchdog(ctx, c.Timeout, blob.Size, func(ctx context.Context, progress func()) error {
		content, err := c.Storage.Blob(ctx, blob)
		if err != nil {
			return err
		}
		defer content.Close()
		return c.storeVerified(blob, meter.watch(ctx, content, progress))
	})
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, distribution.ErrMismatch) {
		c.mu.Lock()
		c.lost[blob.Digest] = true
		c.mu.Unlock()
		c.Warn("the shared cache lacks a blob that one of its entries names, or has a damaged one; making it afresh")
	} else if err != nil {
		c.stopReading(ctx, err)
	}
	return err
}

// storeVerified puts a blob into the local store, unless its content has another size or digest than was promised.
func (c *Cache) storeVerified(blob ocispec.Descriptor, content io.Reader) error {
	_, err := c.Blobs.Write(blob.MediaType, func(w io.Writer) error {
		verifier := blob.Digest.Verifier()
		size, err := io.Copy(io.MultiWriter(w, verifier), io.LimitReader(content, blob.Size))
		if err != nil {
			return err
		}
		if size != blob.Size || !verifier.Verified() {
			return distribution.ErrMismatch
		}
		return nil
	})
	return err
}

// mayHave reports whether it is worth asking the storage for a blob.
func (c *Cache) mayHave(blob ocispec.Descriptor) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.unreadable && !c.lost[blob.Digest]
}
