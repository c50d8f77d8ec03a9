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

// mountGrace is how long after its last use a cache mount is evicted only as a last resort. A cache mount is the
// slowest thing to warm up again, and it should survive a holiday.
const mountGrace = 7 * 24 * time.Hour

// Snapshot is a filesystem that BuildKit keeps.
type Snapshot struct {
	ID       string
	Parents  []string
	Size     int64
	LastUsed time.Time
	InUse    bool
	// CacheMount is true for the volume of a cache mount.
	CacheMount bool
	// Unrepeatable is true for the filesystem of a step that no later run can reuse.
	Unrepeatable bool
	// Running is true for the filesystem of a step that has not ended.
	Running bool
}

// BuildKit is the part of a daemon that holds snapshots.
type BuildKit interface {
	Snapshots(ctx context.Context) ([]Snapshot, error)
	// Remove deletes the snapshots that are not in use. In ids, children come before their parents.
	Remove(ctx context.Context, ids []string) (freed int64, err error)
}

// Disk is everything that counts against one disk budget: a store, and the snapshots of its daemon.
type Disk struct {
	Store *cas.Store
	// BuildKit is nil for a home whose daemon has never run.
	BuildKit BuildKit
}

// Policy says what to evict. The zero Policy evicts only what nothing can use again.
type Policy struct {
	// Limit is the total size to get down to. 0 sets no limit.
	Limit int64
	// UnusedFor evicts all that has not been used for that long, unless it is 0.
	UnusedFor time.Duration
	// All evicts everything but imported images.
	All bool
}

// longestSilence is how long a whole cache may plausibly go unused.
const longestSilence = 90 * 24 * time.Hour

// IsStale reports whether something that was last used at a time has been unused for longer than UnusedFor.
//
// lastUseOfCache is when anything in the same cache was last used. If the clock is far past that time, a wrong
// clock is more likely than a forgotten cache, so ages are then counted from lastUseOfCache.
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
	// Results is the size of the store: results, logs, source snapshots and pulled images.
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
	snapshot *node
	size     int64
	lastUsed time.Time
	rank     rank
	// height breaks ties, so that a snapshot is evicted after its descendants.
	height int
}

// rank orders items for eviction before their last use does. The lowest rank is evicted first.
type rank int

const (
	rankUseless rank = iota
	rankOrdinary
	rankWarmMount
)

// Trim evicts as the policy says. What a running command uses always stays.
func (d Disk) Trim(ctx context.Context, policy Policy) (Report, error) {
	report, items, err := d.survey(ctx)
	if err != nil {
		return report, err
	}
	entries, snapshots := policy.choose(items, report.Total())
	if len(entries) == 0 && len(snapshots) == 0 {
		return report, nil
	}

	// The store goes first: on a full disk, that makes room for BuildKit to work.
	freed, err := d.Store.Evict(entries)
	if len(snapshots) > 0 {
		freedByBuildKit, removeErr := d.BuildKit.Remove(ctx, snapshots)
		freed += freedByBuildKit
		err = errors.Join(err, removeErr)
	}
	report, _, surveyErr := d.survey(ctx)
	report.Freed = freed
	return report, errors.Join(err, surveyErr)
}

// choose returns the store entries and the ids of the snapshots to evict, given the total size in use.
func (p Policy) choose(items []item, total int64) (entries []cas.Entry, snapshots []string) {
	slices.SortFunc(items, func(a, b item) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), a.lastUsed.Compare(b.lastUsed), cmp.Compare(a.height, b.height))
	})
	var lastUseOfCache time.Time
	for _, candidate := range items {
		if candidate.lastUsed.After(lastUseOfCache) {
			lastUseOfCache = candidate.lastUsed
		}
	}

	for _, candidate := range items {
		isOverLimit := p.Limit > 0 && total > p.Limit
		isStale := p.IsStale(candidate.lastUsed, lastUseOfCache)
		if !p.All && !isOverLimit && !isStale && candidate.rank != rankUseless {
			continue
		}
		total -= candidate.size
		if candidate.entry != nil {
			entries = append(entries, *candidate.entry)
		} else {
			snapshots = append(snapshots, candidate.snapshot.ID)
		}
	}
	return entries, snapshots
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

	snapshots, err := d.snapshotTree(ctx)
	for _, snapshot := range snapshots {
		if snapshot.CacheMount {
			report.Mounts += snapshot.Size
		} else {
			report.Steps += snapshot.Size
		}
		if !snapshot.InUse {
			items = append(items, item{
				snapshot: snapshot,
				size:     snapshot.Size,
				lastUsed: snapshot.LastUsed,
				rank:     rankOf(snapshot),
				height:   snapshot.height,
			})
		}
	}
	return report, items, err
}

func rankOf(snapshot *node) rank {
	switch {
	case snapshot.Unrepeatable:
		return rankUseless
	case snapshot.CacheMount && time.Since(snapshot.LastUsed) < mountGrace:
		return rankWarmMount
	default:
		return rankOrdinary
	}
}

// Discard removes the filesystems of steps that no later run can reuse, and nothing else.
func (d Disk) Discard(ctx context.Context) error {
	snapshots, err := d.snapshotTree(ctx)
	if err != nil {
		return err
	}
	useless := slices.DeleteFunc(snapshots, func(snapshot *node) bool { return !snapshot.Unrepeatable })
	if len(useless) == 0 {
		return nil
	}
	slices.SortFunc(useless, func(a, b *node) int { return cmp.Compare(a.height, b.height) })
	ids := make([]string, len(useless))
	for i, snapshot := range useless {
		ids[i] = snapshot.ID
	}
	_, err = d.BuildKit.Remove(ctx, ids)
	return err
}
