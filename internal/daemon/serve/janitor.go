package serve

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/store/budget"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

// janitor keeps the home within its disk budget, off the path of any run.
type janitor struct {
	files    daemon.Files
	buildkit *buildKit
	disk     budget.Disk
	limit    atomic.Int64
	woken    chan struct{}
	// owed is true from when a round is asked for until it has been made.
	owed atomic.Bool
	// busy keeps two evictions from counting the same bytes.
	busy sync.Mutex
}

func newJanitor(files daemon.Files, store *cas.Store, buildkit *buildKit) *janitor {
	j := &janitor{
		files:    files,
		buildkit: buildkit,
		disk:     budget.Disk{Store: store, BuildKit: buildkit},
		woken:    make(chan struct{}, 1),
	}
	j.files.KeepReserve()
	return j
}

// wake asks for a round with the given budget.
func (j *janitor) wake(limit int64) {
	if limit > 0 {
		j.limit.Store(limit)
	}
	j.owed.Store(true)
	select {
	case j.woken <- struct{}{}:
	default:
	}
}

func (j *janitor) run(ctx context.Context) {
	// The command that just left needs a moment to give up its lease.
	const settle, longestRetry = 500 * time.Millisecond, 10 * time.Minute
	var retry <-chan time.Time
	for rest, backoff := settle, time.Second; ; {
		select {
		case <-ctx.Done():
			return
		case <-j.woken:
			backoff = time.Second
		case <-retry:
			backoff = min(2*backoff, longestRetry)
		}
		time.Sleep(rest)
		started := time.Now()
		limit := j.limit.Load()
		report, err := j.trim(ctx, budget.Policy{Limit: limit})
		if err != nil && ctx.Err() == nil {
			slog.Error("cannot keep to the disk budget", "error", err)
		}
		if ctx.Err() == nil {
			j.owed.Store(len(j.woken) > 0)
		}
		j.buildkit.rest()
		// What is in use now may be free later.
		retry = nil
		if limit > 0 && report.Total() > limit {
			retry = time.After(backoff)
		}
		// On a busy machine the janitor takes at most a fifth of one core.
		rest = min(max(settle, 4*time.Since(started)), time.Minute)
		debug.FreeOSMemory()
	}
}

func (j *janitor) trim(ctx context.Context, policy budget.Policy) (budget.Report, error) {
	j.busy.Lock()
	defer j.busy.Unlock()
	j.files.SpendReserve()
	defer j.files.KeepReserve()
	report, err := j.disk.Trim(ctx, policy)
	if err == nil && report.Freed > 0 {
		err = j.buildkit.forgetKeys(ctx)
	}
	return report, errors.Join(err, j.buildkit.collect(ctx))
}

func (j *janitor) handleTrim(policy budget.Policy, call daemon.Call[budget.Report]) error {
	report, err := j.trim(call.Context(), policy)
	if err != nil {
		return err
	}
	return call.Send(report)
}

func (j *janitor) handleDiscard(_ daemon.None, call daemon.Call[daemon.None]) error {
	if err := j.discard(call.Context()); err != nil {
		return err
	}
	return call.Send(daemon.None{})
}
