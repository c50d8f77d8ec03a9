package serve

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/store/budget"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/internal/system"
)

const (
	// minPause comes before each round. The command that has just left needs a moment to give up its lease.
	minPause = 500 * time.Millisecond
	// After a long round, the pause is pauseFactor times as long as the round, up to maxPause. So on a busy machine
	// the janitor takes at most a fifth of one core.
	pauseFactor = 4
	maxPause    = time.Minute
)

// snapshotCache is what the janitor needs of the daemon's BuildKit. buildkit.Instance documents the methods.
type snapshotCache interface {
	budget.BuildKit
	ReleaseKeys(ctx context.Context) error
	CollectGarbage(ctx context.Context) error
	MaintainIfIdle()
}

// janitor keeps the home within its disk budget. It works in rounds in the background, so that no run waits for it.
type janitor struct {
	files     daemon.Files
	snapshots snapshotCache
	disk      budget.Disk
	// limit is the latest disk budget that a client has given, in bytes. It is 0 until one has.
	limit atomic.Int64
	// woken holds a request for a round.
	woken chan struct{}
	// roundIsDue is true from when a round is requested until that round has been made.
	roundIsDue atomic.Bool
	// trimming keeps two evictions from counting the same bytes.
	trimming sync.Mutex
}

func newJanitor(files daemon.Files, store *cas.Store, snapshots snapshotCache) *janitor {
	files.KeepReserve()
	return &janitor{
		files:     files,
		snapshots: snapshots,
		disk:      budget.Disk{Store: store, BuildKit: snapshots},
		woken:     make(chan struct{}, 1),
	}
}

// wake requests a round with the given disk budget, or with the last one if that is 0. It does not wait.
func (j *janitor) wake(limit int64) {
	if limit > 0 {
		j.limit.Store(limit)
	}
	j.roundIsDue.Store(true)
	select {
	case j.woken <- struct{}{}:
	default:
	}
}

// run makes a round after each wake, until the context ends. While the home stays over its budget, it repeats the
// round at growing intervals, as what is in use now may be free later.
func (j *janitor) run(ctx context.Context) {
	retryIntervals := &backoff.ExponentialBackOff{
		InitialInterval: time.Second,
		Multiplier:      2,
		MaxInterval:     10 * time.Minute,
	}
	var retry <-chan time.Time
	pause := minPause
	for {
		select {
		case <-ctx.Done():
			return
		case <-j.woken:
			retryIntervals.Reset()
		case <-retry:
		}
		time.Sleep(pause)

		started := time.Now()
		retry = nil
		if isOverBudget := j.makeRound(ctx); isOverBudget {
			retry = time.After(retryIntervals.NextBackOff())
		}
		pause = min(max(minPause, pauseFactor*time.Since(started)), maxPause)
		system.ReleaseMemory()
	}
}

// makeRound evicts down to the budget, and reports whether the home is still over it.
func (j *janitor) makeRound(ctx context.Context) (isOverBudget bool) {
	limit := j.limit.Load()
	report, err := j.trim(ctx, budget.Policy{Limit: limit})
	// A round that the daemon's end has cut short is still due.
	if ctx.Err() == nil {
		if err != nil {
			slog.Error("cannot keep to the disk budget", "error", err)
		}
		j.roundIsDue.Store(len(j.woken) > 0)
	}
	j.snapshots.MaintainIfIdle()
	return limit > 0 && report.Total() > limit
}

// trim evicts from the store and from BuildKit as the policy says.
func (j *janitor) trim(ctx context.Context, policy budget.Policy) (budget.Report, error) {
	j.trimming.Lock()
	defer j.trimming.Unlock()
	j.files.SpendReserve()
	defer j.files.KeepReserve()

	report, err := j.disk.Trim(ctx, policy)
	if err == nil && report.Freed > 0 {
		err = j.snapshots.ReleaseKeys(ctx)
	}
	// Whatever has been removed, also before a failure, still has files to delete.
	collectErr := j.snapshots.CollectGarbage(ctx)
	return report, errors.Join(err, collectErr)
}

// discard deletes the filesystems that no later run can use, in which a step may have left a secret.
func (j *janitor) discard(ctx context.Context) error {
	discardErr := j.disk.Discard(ctx)
	collectErr := j.snapshots.CollectGarbage(ctx)
	return errors.Join(discardErr, collectErr)
}

// discardBeforeStop does the discarding of a pending round, which would otherwise be lost when the daemon stops.
func (j *janitor) discardBeforeStop() {
	// `ingot daemon stop` kills a daemon that takes much longer.
	const timeout = 2 * time.Second
	if !j.roundIsDue.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if err := j.discard(ctx); err != nil {
		slog.Warn("cannot discard the files of steps", "error", err)
	}
}
