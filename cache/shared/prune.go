package shared

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/ingot-ci/ingot/internal/store/budget"
)

const (
	// pruneTimeout is how long a request may go without progress while a cache is listed or pruned.
	pruneTimeout = time.Minute
	// parallelListings is how many entries a prune reads at a time.
	parallelListings = 16
	// maxUploadTime is how long a writer is assumed to take at most for one entry and its blobs.
	maxUploadTime = time.Hour
)

// Usage says what a shared cache holds after a prune, and what the prune has removed.
type Usage struct {
	Entries int   `json:"entries"`
	Size    int64 `json:"total"`
	Removed int   `json:"removed"`
	Freed   int64 `json:"freed"`
}

// blobSet holds the size of each blob.
type blobSet map[digest.Digest]int64

func (s blobSet) size() int64 {
	var total int64
	for _, size := range s {
		total += size
	}
	return total
}

// without returns the blobs that are not in another set.
func (s blobSet) without(other blobSet) blobSet {
	rest := blobSet{}
	for blob, size := range s {
		if _, found := other[blob]; !found {
			rest[blob] = size
		}
	}
	return rest
}

// listedEntry is an entry as a prune sees it.
type listedEntry struct {
	tag     string
	data    []byte
	created time.Time
	blobs   blobSet
}

// Prune removes the oldest entries of all projects and scopes, until the rest meet a policy. An entry's age counts
// from when it was written and not from its last use, as readers need no right to write to the cache.
// With an empty policy, Prune only measures the cache.
func Prune(ctx context.Context, address string, policy budget.Policy) (Usage, error) {
	storage, err := openStorage(address, pruneTimeout)
	if err != nil {
		return Usage{}, err
	}
	entries, err := listEntries(ctx, storage)
	if err != nil {
		return Usage{}, fmt.Errorf("cannot list the shared cache: %w", err)
	}
	slices.SortFunc(entries, func(a, b listedEntry) int { return b.created.Compare(a.created) })

	keptCount, keptBlobs := chooseKept(entries, policy)
	usage := Usage{Entries: keptCount, Size: keptBlobs.size()}
	rules := sweepRules{kept: keptBlobs, dropped: map[digest.Digest]time.Time{}, grace: graceFor(policy)}
	for _, entry := range entries[keptCount:] {
		err := storage.removeEntry(ctx, entry.tag, entry.data)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return usage, fmt.Errorf("cannot prune the shared cache: %w", err)
		}
		usage.Removed++

		for blob, size := range entry.blobs.without(keptBlobs) {
			// The entries are in order, so the first to name a blob is the newest.
			if _, isCounted := rules.dropped[blob]; isCounted {
				continue
			}
			// An entry gets its time before its blobs are sent.
			rules.dropped[blob] = entry.created.Add(maxUploadTime)
			usage.Freed += size
		}
	}

	if policy == (budget.Policy{}) {
		return usage, nil
	}
	return usage, storage.sweep(rules)
}

// chooseKept returns how many of the entries, which are sorted newest first, a policy keeps, and the blobs of those.
func chooseKept(entries []listedEntry, policy budget.Policy) (count int, blobs blobSet) {
	blobs = blobSet{}
	if policy.All {
		return 0, blobs
	}
	var total int64
	for i, entry := range entries {
		added := entry.blobs.without(blobs)
		total += added.size()
		isOverLimit := policy.Limit > 0 && total > policy.Limit
		if isOverLimit || policy.IsStale(entry.created, entries[0].created) {
			return i, blobs
		}
		maps.Copy(blobs, added)
	}
	return len(entries), blobs
}

// graceFor returns how long a policy keeps a blob that no entry refers to yet.
func graceFor(policy budget.Policy) time.Duration {
	switch {
	case policy.All:
		return 0
	case policy.UnusedFor != 0:
		return min(maxUploadTime, policy.UnusedFor)
	}
	return maxUploadTime
}

// listEntries reads all entries of a cache. It leaves out any that is removed in the meantime.
func listEntries(ctx context.Context, storage prunableStorage) ([]listedEntry, error) {
	tags, err := withWatchdog(ctx, pruneTimeout, 0, func(ctx context.Context, _ func()) ([]string, error) {
		return storage.tags(ctx)
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// A registry's repository may hold images too.
	tags = slices.DeleteFunc(tags, func(tag string) bool { return !strings.HasPrefix(tag, tagPrefix) })

	entries := make([]listedEntry, len(tags))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelListings)
	for i, tag := range tags {
		group.Go(func() error {
			data, err := readEntry(ctx, storage, pruneTimeout, tag)
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			if err != nil {
				return err
			}
			entries[i] = parseListedEntry(tag, data)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(entries, func(entry listedEntry) bool { return entry.tag == "" }), nil
}

// parseListedEntry ignores damage. A damaged entry gets the zero time, so it is the first to be removed.
func parseListedEntry(tag string, data []byte) listedEntry {
	var manifest ocispec.Manifest
	_ = json.Unmarshal(data, &manifest)

	entry := listedEntry{tag: tag, data: data, blobs: blobSet{}}
	entry.created, _ = time.Parse(time.RFC3339Nano, manifest.Annotations[ocispec.AnnotationCreated])
	for _, blob := range manifest.Layers {
		entry.blobs[blob.Digest] = blob.Size
	}
	return entry
}
