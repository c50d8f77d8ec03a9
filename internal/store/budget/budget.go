// Package budget evicts from the store and from BuildKit as if they were one
// cache, least recently used first.
package budget

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ingot-ci/ingot/internal/store/cas"
)

// mountGrace is how long after its last use a cache mount outlasts all else.
// It is the slowest thing to warm up again, and idle over every holiday.
const mountGrace = 7 * 24 * time.Hour

// Snapshot is a filesystem that BuildKit keeps.
type Snapshot struct {
	ID       string
	Parents  []string
	Size     int64
	LastUsed time.Time
	InUse    bool
	// CacheMount is true for a cache's volume.
	CacheMount bool
	// Once is true for the filesystem of a step that no later run can reuse.
	Once bool
	// Running is true for the filesystem of a step that has not ended.
	Running bool
}

// BuildKit is the part of a daemon that holds snapshots.
type BuildKit interface {
	Snapshots(ctx context.Context) ([]Snapshot, error)
	// Remove gets children before their parents, and spares what is in use.
	Remove(ctx context.Context, ids []string) (freed int64, err error)
}

// Disk is all that the budget covers.
type Disk struct {
	Store *cas.Store
	// BuildKit is nil for a home whose daemon has never run.
	BuildKit BuildKit
}

// Policy says what to evict. The zero Policy evicts only what nothing can use again.
type Policy struct {
	// Limit is the total size to get down to, or 0.
	Limit int64
	// UnusedFor evicts all that has not been used for that long, unless it is 0.
	UnusedFor time.Duration
	// All evicts everything but imported images.
	All bool
}

// longestSilence is how far the clock is believed to be past the last use of a whole cache.
const longestSilence = 90 * 24 * time.Hour

// IsStale reports whether UnusedFor covers something, given when anything in its cache was last used.
// A clock that is far ahead of that is more likely wrong than the cache forgotten,
// so ages then count from that last use.
func (p Policy) IsStale(used, lastUseOfCache time.Time) bool {
	now := time.Now()
	if !lastUseOfCache.IsZero() && now.Sub(lastUseOfCache) > longestSilence {
		now = lastUseOfCache
	}
	return p.UnusedFor > 0 && now.Sub(used) > p.UnusedFor
}

// Report is the usage in bytes after an eviction.
type Report struct {
	Freed int64 `json:"freed"`
	// Results is the store: results, logs, source snapshots and pulled images.
	Results  int64 `json:"results"`
	Imported int64 `json:"imported_images"`
	Steps    int64 `json:"steps"`
	Mounts   int64 `json:"cache_mounts"`
}

// Total returns the usage that counts against the budget.
func (r Report) Total() int64 {
	return r.Results + r.Imported + r.Steps + r.Mounts
}

// item is a store entry or a snapshot, as a candidate for eviction.
type item struct {
	entry    *cas.Entry
	snapshot *family
	size     int64
	lastUsed time.Time
	// rank orders kinds of item before time does. The lowest goes first.
	rank int
	// height puts a snapshot after its descendants.
	height int
}

const (
	rankUseless = iota
	rankOrdinary
	rankWarmMount
)

// Trim evicts as the policy says. What a running command uses always stays.
func (d Disk) Trim(ctx context.Context, policy Policy) (Report, error) {
	report, items, err := d.survey(ctx)
	if err != nil {
		return report, err
	}
	slices.SortFunc(items, func(a, b item) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), a.lastUsed.Compare(b.lastUsed), cmp.Compare(a.height, b.height))
	})
	var entries []cas.Entry
	var snapshots []string
	total := report.Total()
	var lastUse time.Time
	for _, it := range items {
		if it.lastUsed.After(lastUse) {
			lastUse = it.lastUsed
		}
	}
	for _, it := range items {
		over := policy.Limit > 0 && total > policy.Limit
		stale := policy.IsStale(it.lastUsed, lastUse)
		if !policy.All && !over && !stale && it.rank != rankUseless {
			continue
		}
		total -= it.size
		if it.entry != nil {
			entries = append(entries, *it.entry)
		} else {
			snapshots = append(snapshots, it.snapshot.ID)
		}
	}
	if len(entries) == 0 && len(snapshots) == 0 {
		return report, nil
	}

	// The store goes first: on a full disk, that makes room for BuildKit to work.
	freed, err := d.Store.Evict(entries)
	if len(snapshots) > 0 {
		more, removeErr := d.BuildKit.Remove(ctx, snapshots)
		freed = freed + more
		err = errors.Join(err, removeErr)
	}
	report, _, surveyErr := d.survey(ctx)
	report.Freed = freed
	return report, errors.Join(err, surveyErr)
}

// survey measures the disk, and lists what may be evicted.
func (d Disk) survey(ctx context.Context) (report Report, items []item, err error) {
	entries, err := d.Store.Entries()
	if err != nil {
		return report, nil, err
	}
	for i, entry := range entries {
		if entry.Pinned {
			report.Imported += entry.Size
			continue
		}
		report.Results += entry.Size
		if !entry.Leased {
			items = append(items, item{
				entry:    &entries[i],
				size:     entry.Size,
				lastUsed: entry.LastUsed,
				rank:     rankOrdinary,
			})
		}
	}
	families, err := d.families(ctx)
	for _, f := range families {
		it := item{snapshot: f, size: f.Size, lastUsed: f.LastUsed, rank: rankOrdinary, height: f.height}
		switch {
		case f.Once:
			it.rank = rankUseless
		case f.CacheMount && time.Since(f.LastUsed) < mountGrace:
			it.rank = rankWarmMount
		}
		if f.CacheMount {
			report.Mounts += f.Size
		} else {
			report.Steps += f.Size
		}
		if !f.InUse {
			items = append(items, it)
		}
	}
	return report, items, err
}

// Discard removes just the filesystems of steps that no later run can reuse.
func (d Disk) Discard(ctx context.Context) error {
	families, err := d.families(ctx)
	families = slices.DeleteFunc(families, func(f *family) bool { return !f.Once })
	if err != nil || len(families) == 0 {
		return err
	}
	slices.SortFunc(families, func(a, b *family) int { return cmp.Compare(a.height, b.height) })
	ids := make([]string, len(families))
	for i, f := range families {
		ids[i] = f.ID
	}
	_, err = d.BuildKit.Remove(ctx, ids)
	return err
}
