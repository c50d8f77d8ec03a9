package shared

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/job"
)

// ErrWithdrawn is the error when a result was taken from the cache, and its files
// then cannot be. From then on, the Cache offers only results that it has fetched whole.
var ErrWithdrawn = errors.New("cannot be had from the shared cache")

// split sorts a result's blobs into those that showing it takes, and its bulk.
func split(result *job.Result) (shown, bulk []ocispec.Descriptor) {
	for _, blob := range result.Blobs() {
		isArchive := slices.ContainsFunc([]*job.Bundle{result.Artifacts, result.Reports},
			func(b *job.Bundle) bool { return b != nil && b.Archive.Digest == blob.Digest })
		if isArchive || images.IsLayerType(blob.MediaType) {
			bulk = append(bulk, blob)
		} else {
			shown = append(shown, blob)
		}
	}
	return shown, bulk
}

// Result returns a job's result that fits, with its logs and listings. Its bulk comes through Deliver.
func (c *Cache) Result(ctx context.Context, key job.Key, fits func(*job.Result) bool) *job.Result {
	usable := func(result *job.Result) bool {
		shown, bulk := split(result)
		c.mu.Lock()
		if c.wary {
			shown = result.Blobs()
		}
		c.mu.Unlock()
		if !fits(result) || slices.ContainsFunc(bulk, func(blob ocispec.Descriptor) bool {
			return !c.Blobs.Keep(blob) && !c.mayHave(blob)
		}) || !c.Fetch(ctx, "a result", shown...) {
			return false
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, blob := range bulk {
			c.promised[blob.Digest] = blob
		}
		return true
	}
	names := c.names(resultKind, string(key), true)
	for _, n := range names {
		if entry, found := c.copyOf(n).Read(); found {
			if result, ok := decode[job.Result](ctx, c, n, entry); ok && usable(&result) {
				return &result
			}
		}
	}
	return find(ctx, c, names, usable)
}

// FetchDeferred fetches those of some blobs that belong to a Result. The Cache may be nil.
func (c *Cache) FetchDeferred(ctx context.Context, what string, wanted ...digest.Digest) error {
	if c == nil {
		return nil
	}
	var blobs []ocispec.Descriptor
	c.mu.Lock()
	for _, d := range wanted {
		if blob, found := c.promised[d]; found {
			blobs = append(blobs, blob)
		}
	}
	c.mu.Unlock()
	if c.Fetch(ctx, what, blobs...) {
		return nil
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wary = true
	return fmt.Errorf("%s %w", what, ErrWithdrawn)
}

// FetchAllDeferred is Deliver for all that a job's result has.
func (c *Cache) FetchAllDeferred(ctx context.Context, name string, result *job.Result) error {
	var wanted []digest.Digest
	for _, blob := range result.Blobs() {
		wanted = append(wanted, blob.Digest)
	}
	return c.FetchDeferred(ctx, "the files of "+name, wanted...)
}

// HasLocalCopy reports whether this home has sent or fetched a result under a key.
func (c *Cache) HasLocalCopy(key job.Key) bool {
	return slices.ContainsFunc(c.names(resultKind, string(key), true), func(n name) bool {
		_, found := c.copyOf(n).Read()
		return found
	})
}

// PutResult uploads a result whose blobs are in the store.
func (c *Cache) PutResult(ctx context.Context, name string, result job.Result) {
	put(ctx, c, resultKind, string(result.Key), "the result of "+name, result, result.Blobs())
}

// Step returns an execution that fits, with its Filesystem in the store. The
// layers of the job's images must be there already. Steps never cross scopes.
func (c *Cache) Step(ctx context.Context, key job.Key, what string, fits func(*cache.Step) bool) *cache.Step {
	return find(ctx, c, c.names(stepKind, string(key), false), func(record *cache.Step) bool {
		return record.Filesystem != nil && fits(record) && c.Fetch(ctx, what, record.Blobs()...)
	})
}

// HasStep reports whether there is an entry for a step, of whatever execution.
func (c *Cache) HasStep(ctx context.Context, key job.Key) bool {
	_, found := c.ask(ctx, nameIn(c.Namespace, stepKind, string(key)))
	return found
}

// PutStep uploads an execution, except for the layers of images.
func (c *Cache) PutStep(
	ctx context.Context,
	key job.Key,
	what string,
	record cache.Step,
	inImages map[digest.Digest]bool,
) {
	put(ctx, c, stepKind, string(key), what, record,
		slices.DeleteFunc(record.Blobs(), func(blob ocispec.Descriptor) bool { return inImages[blob.Digest] }))
}

// Mount is a snapshot of a cache mount.
type Mount struct {
	// Archive is a tar, compressed with zstd.
	Archive ocispec.Descriptor `json:"archive"`
	// Content identifies the files, whatever their order, owners and times.
	Content digest.Digest `json:"content"`
}

// Mount returns the first snapshot of a cache that usable accepts, without fetching it.
func (c *Cache) Mount(ctx context.Context, key string, usable func(*Mount) bool) *Mount {
	return find(ctx, c, c.names(mountKind, key, true), func(m *Mount) bool { return c.mayHave(m.Archive) && usable(m) })
}

// PutMount reports whether it has uploaded a snapshot.
func (c *Cache) PutMount(ctx context.Context, key, what string, m Mount) bool {
	return put(ctx, c, mountKind, key, what, m, []ocispec.Descriptor{m.Archive})
}
