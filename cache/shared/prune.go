package shared

import (
	"cmp"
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

// prunePatience is how long a cache may stay silent while it is listed or pruned.
const prunePatience = time.Minute

// blobSet holds the size of each blob.
type blobSet map[digest.Digest]int64

func (s blobSet) size() (total int64) {
	for _, size := range s {
		total += size
	}
	return total
}

// Usage is what a shared cache holds after a prune.
type Usage struct {
	Entries int   `json:"entries"`
	Size    int64 `json:"total"`
	Removed int   `json:"removed"`
	Freed   int64 `json:"freed"`
}

type listedEntry struct {
	tag     string
	data    []byte
	created time.Time
	blobs   blobSet
}

// Prune removes entries of all projects and scopes, oldest first. An entry's
// age is that since it was written, as readers need no right to write.
func Prune(ctx context.Context, address string, policy budget.Policy) (usage Usage, err error) {
	place, err := openBackend(address, prunePatience)
	if err != nil {
		return usage, err
	}
	entries, err := listEntries(ctx, place)
	if err != nil {
		return usage, fmt.Errorf("cannot list the shared cache: %w", err)
	}
	slices.SortFunc(entries, func(a, b listedEntry) int { return b.created.Compare(a.created) })
	kept := blobSet{}
	dropped := blobSet{}
	full := policy.All
	lastNamed := map[digest.Digest]time.Time{}
	for _, entry := range entries {
		added := maps.Clone(entry.blobs)
		maps.DeleteFunc(added, func(d digest.Digest, _ int64) bool {
			_, counted := kept[d]
			return counted
		})
		full = full || policy.Limit > 0 && usage.Size+added.size() > policy.Limit
		full = full || policy.IsStale(entry.created, entries[0].created)
		if !full {
			maps.Copy(kept, added)
			usage.Entries, usage.Size = usage.Entries+1, usage.Size+added.size()
		} else if err := place.removeEntry(ctx, entry.tag, entry.data); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return usage, fmt.Errorf("cannot prune the shared cache: %w", err)
		} else {
			for d := range added {
				// An entry is dated before its blobs are sent.
				lastNamed[d] = cmp.Or(lastNamed[d], entry.created.Add(time.Hour))
			}
			maps.Copy(dropped, added)
			usage.Removed++
		}
	}
	usage.Freed = dropped.size()
	if policy == (budget.Policy{}) {
		return usage, nil
	}
	young := min(time.Hour, cmp.Or(policy.UnusedFor, time.Hour))
	if policy.All {
		young = 0
	}
	return usage, place.sweep(kept, lastNamed, young)
}

func listEntries(ctx context.Context, place backend) ([]listedEntry, error) {
	tags, err := bounded(ctx, prunePatience, 0, func(ctx context.Context, _ func()) ([]string, error) {
		return place.tags(ctx)
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// A repository may hold images too.
	tags = slices.DeleteFunc(tags, func(tag string) bool { return !strings.HasPrefix(tag, tagPrefix) })
	entries := make([]listedEntry, len(tags))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRequests)
	for i, tag := range tags {
		group.Go(func() error {
			data, err := bounded(ctx, prunePatience, 0, func(ctx context.Context, _ func()) ([]byte, error) {
				return place.Entry(ctx, tag)
			})
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			// A damaged one counts as the oldest.
			var manifest ocispec.Manifest
			_ = json.Unmarshal(data, &manifest)
			entries[i] = listedEntry{tag: tag, data: data, blobs: blobSet{}}
			entries[i].created, _ = time.Parse(time.RFC3339Nano, manifest.Annotations[ocispec.AnnotationCreated])
			for _, blob := range manifest.Layers {
				entries[i].blobs[blob.Digest] = blob.Size
			}
			return err
		})
	}
	err = group.Wait()
	return slices.DeleteFunc(entries, func(e listedEntry) bool { return e.tag == "" }), err
}
