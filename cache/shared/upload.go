package shared

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/ingot-ci/ingot/images/distribution"
)

// upload is a record to put into the cache.
type upload[T any] struct {
	kind kind
	key  string
	// what names the upload in progress events.
	what   string
	record T
	// blobs holds the blobs to send with the record, which are in the local store.
	blobs []ocispec.Descriptor
}

// putRecord uploads a record to the run's own scope, which is the only scope that a run writes. It reports whether it
// has done so, and turns a failure into a warning.
func putRecord[T any](ctx context.Context, c *Cache, u upload[T]) bool {
	if !c.Writable() {
		return false
	}
	name := nameIn(c.Namespace, u.kind, u.key)
	entry, err := sendEntry(ctx, c, name, u)
	if errors.Is(err, distribution.ErrImmutable) {
		c.Warn("the shared cache %s keeps its first entry under each name, as its tags are immutable; "+
			"exempt the repository from that rule", c.Address)
		return false
	}
	if err != nil {
		c.stopWriting(ctx, err)
		return false
	}

	if u.kind == resultKind {
		_ = c.localCopy(name).Write(entry)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hasWritten = true
	c.sentEntries[u.kind]++
	return true
}

// sendEntry sends a record and its blobs, and then the entry that names them, which it returns. In that order, a reader
// finds the entry whole or not at all.
func sendEntry[T any](ctx context.Context, c *Cache, name entryName, u upload[T]) ([]byte, error) {
	data, err := marshalRecord(u.record)
	if err != nil {
		return nil, err
	}
	record, err := c.Blobs.Put(ocispec.MediaTypeImageConfig, data)
	if err != nil {
		return nil, err
	}
	entry, err := newEntry(name, record, u.blobs, c.Signer)
	if err != nil {
		return nil, err
	}

	if err := c.sendBlobs(ctx, u.what, append(u.blobs, record)); err != nil {
		return nil, err
	}
	err = doWithWatchdog(ctx, c.Timeout, 0, func(ctx context.Context, _ func()) error {
		return c.Storage.PutEntry(ctx, name.tag(), entry)
	})
	return entry, err
}

// sendBlobs uploads blobs from the local store, and stops at the first error.
func (c *Cache) sendBlobs(ctx context.Context, what string, blobs []ocispec.Descriptor) error {
	meter := c.newMeter(what, true, blobs)
	defer meter.end()

	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelBlobs)
	for _, blob := range blobs {
		group.Go(func() error { return c.sendBlob(ctx, blob, meter) })
	}
	return group.Wait()
}

func (c *Cache) sendBlob(ctx context.Context, blob ocispec.Descriptor, meter *progressMeter) error {
	release, err := c.uploads.acquire(ctx, blob)
	if err != nil {
		return err
	}
	defer release()

	return doWithWatchdog(ctx, c.Timeout, blob.Size, func(ctx context.Context, progress func()) error {
		open := func() (io.ReadCloser, error) {
			c.mu.Lock()
			c.sentBytes += blob.Size
			c.mu.Unlock()

			content, err := c.Blobs.Reader(blob.Digest)
			if err != nil {
				return nil, err
			}
			return meter.watch(ctx, content, progress), nil
		}
		// If this run could not download the blob, the storage may have a damaged copy.
		replace := !c.mayHave(blob)
		return c.Storage.PutBlob(ctx, blob, replace, open)
	})
}

// TakeUploadSummary returns a line for the user on what has been uploaded since the last summary, or "" if nothing has.
func (c *Cache) TakeUploadSummary() string {
	c.mu.Lock()
	defer c.mu.Unlock()

	var parts []string
	addCount := func(kind kind, noun string) {
		count := c.sentEntries[kind]
		if count == 1 {
			parts = append(parts, "1 "+noun)
		} else if count > 1 {
			parts = append(parts, fmt.Sprintf("%d %ss", count, noun))
		}
	}
	addCount(resultKind, "result")
	addCount(stepKind, "step")
	addCount(mountKind, "cache mount")
	if len(parts) == 0 {
		return ""
	}

	size := humanize.Bytes(uint64(c.sentBytes))
	clear(c.sentEntries)
	c.sentBytes = 0
	return fmt.Sprintf("uploaded %s to the shared cache (%s)", strings.Join(parts, ", "), size)
}
