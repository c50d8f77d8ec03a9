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

// ErrWithdrawn is the error when a run has reused a result from the cache, and then cannot download the result's
// deferred blobs. From then on the Cache returns only results that it has downloaded whole, so another attempt at the
// run executes the job.
var ErrWithdrawn = errors.New("cannot be had from the shared cache")

// Result returns a job's result for which accept is true, or nil. It looks in the run's own scope and then in the
// trusted scope.
//
// Result downloads the result's logs and listings. It defers the archives and the layers of images, which are large,
// and which only a job that executes or a user who asks for them needs; see FetchDeferred.
func (c *Cache) Result(ctx context.Context, key job.Key, accept func(*job.Result) bool) *job.Result {
	isUsable := func(result *job.Result) bool { return accept(result) && c.fetchResult(ctx, result) }
	names := c.readableNames(resultKind, string(key))
	for _, name := range names {
		entry, found := c.localCopy(name).Read()
		if !found {
			continue
		}
		result := loadRecord[job.Result](ctx, c, name, entry)
		if result != nil && isUsable(result) {
			return result
		}
	}
	return findRecord(ctx, c, names, isUsable)
}

// fetchResult downloads the small blobs of a result, and defers the large ones. It reports false if a blob is known
// to be unavailable.
func (c *Cache) fetchResult(ctx context.Context, result *job.Result) bool {
	small, large := splitBlobs(result)
	for _, blob := range large {
		if !c.Blobs.Keep(blob) && !c.mayHave(blob) {
			return false
		}
	}

	wanted := small
	c.mu.Lock()
	if c.fetchesEagerly {
		wanted = result.Blobs()
	}
	c.mu.Unlock()
	if !c.Fetch(ctx, "a result", wanted...) {
		return false
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, blob := range large {
		c.deferred[blob.Digest] = blob
	}
	return true
}

// splitBlobs separates the blobs that are needed to show a result from its archives and layers.
func splitBlobs(result *job.Result) (small, large []ocispec.Descriptor) {
	isArchive := map[digest.Digest]bool{}
	for _, bundle := range []*job.Bundle{result.Artifacts, result.Reports} {
		if bundle != nil {
			isArchive[bundle.Archive.Digest] = true
		}
	}
	for _, blob := range result.Blobs() {
		if isArchive[blob.Digest] || images.IsLayerType(blob.MediaType) {
			large = append(large, blob)
		} else {
			small = append(small, blob)
		}
	}
	return small, large
}

// FetchDeferred downloads those of the wanted blobs that Result has deferred, and ignores the others. what names the
// blobs for the user. The error is ErrWithdrawn, unless the context has ended. The Cache may be nil.
func (c *Cache) FetchDeferred(ctx context.Context, what string, wanted ...digest.Digest) error {
	if c == nil {
		return nil
	}
	var blobs []ocispec.Descriptor
	c.mu.Lock()
	for _, wantedDigest := range wanted {
		if blob, found := c.deferred[wantedDigest]; found {
			blobs = append(blobs, blob)
		}
	}
	c.mu.Unlock()

	if c.Fetch(ctx, what, blobs...) {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fetchesEagerly = true
	return fmt.Errorf("%s %w", what, ErrWithdrawn)
}

// FetchAllDeferred calls FetchDeferred for all blobs of the named job's result. The Cache may be nil.
func (c *Cache) FetchAllDeferred(ctx context.Context, name string, result *job.Result) error {
	var wanted []digest.Digest
	for _, blob := range result.Blobs() {
		wanted = append(wanted, blob.Digest)
	}
	return c.FetchDeferred(ctx, "the files of "+name, wanted...)
}

// HasLocalCopy reports whether this home has ever uploaded or downloaded a result under a key. It makes no request.
func (c *Cache) HasLocalCopy(key job.Key) bool {
	for _, name := range c.readableNames(resultKind, string(key)) {
		if _, found := c.localCopy(name).Read(); found {
			return true
		}
	}
	return false
}

// PutResult uploads the named job's result, whose blobs are in the local store.
func (c *Cache) PutResult(ctx context.Context, name string, result job.Result) {
	putRecord(ctx, c, upload[job.Result]{
		kind:   resultKind,
		key:    string(result.Key),
		what:   "the result of " + name,
		record: result,
		blobs:  result.Blobs(),
	})
}

// Step returns an execution of a step for which accept is true, with its Filesystem in the local store, or nil.
// The store must have the layers of the job's images already. Step looks only in the run's own scope.
func (c *Cache) Step(ctx context.Context, key job.Key, what string, accept func(*cache.Step) bool) *cache.Step {
	isUsable := func(record *cache.Step) bool {
		return record.Filesystem != nil && accept(record) && c.Fetch(ctx, what, record.Blobs()...)
	}
	return findRecord(ctx, c, c.namesInOwnScope(stepKind, string(key)), isUsable)
}

// HasStep reports whether the run's scope has an entry for a step, whichever execution the entry records.
func (c *Cache) HasStep(ctx context.Context, key job.Key) bool {
	_, found := c.getEntry(ctx, nameIn(c.Namespace, stepKind, string(key)))
	return found
}

// PutStep uploads an execution of a step. It leaves out the layers in imageLayers, which belong to the job's images,
// and which a reader gets from the images' registries.
func (c *Cache) PutStep(
	ctx context.Context,
	key job.Key,
	what string,
	record cache.Step,
	imageLayers map[digest.Digest]bool,
) {
	isImageLayer := func(blob ocispec.Descriptor) bool { return imageLayers[blob.Digest] }
	putRecord(ctx, c, upload[cache.Step]{
		kind:   stepKind,
		key:    string(key),
		what:   what,
		record: record,
		blobs:  slices.DeleteFunc(record.Blobs(), isImageLayer),
	})
}

// Mount is a snapshot of a cache mount.
type Mount struct {
	// Archive is a tar archive, compressed with zstd.
	Archive ocispec.Descriptor `json:"archive"`
	// Content identifies the files, whatever their order, owners and times.
	Content digest.Digest `json:"content"`
}

// Mount returns a snapshot of a cache mount for which accept is true, or nil. It looks in the run's own scope and then
// in the trusted scope. It does not download the snapshot's archive.
func (c *Cache) Mount(ctx context.Context, key string, accept func(*Mount) bool) *Mount {
	isUsable := func(mount *Mount) bool { return c.mayHave(mount.Archive) && accept(mount) }
	return findRecord(ctx, c, c.readableNames(mountKind, key), isUsable)
}

// PutMount uploads a snapshot of a cache mount, and reports whether it has succeeded.
func (c *Cache) PutMount(ctx context.Context, key, what string, mount Mount) bool {
	return putRecord(ctx, c, upload[Mount]{
		kind:   mountKind,
		key:    key,
		what:   what,
		record: mount,
		blobs:  []ocispec.Descriptor{mount.Archive},
	})
}
