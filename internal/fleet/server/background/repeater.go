// Package background runs the work that a replica does in the background: tasks that repeat on every replica, and tasks
// that one replica at a time holds a lease on.
package background

import (
	"context"
	"log/slog"
	"time"

	"github.com/ingot-ci/ingot/internal/fault/panics"
	"github.com/ingot-ci/ingot/internal/fleet/database"
)

// DiskMonitor is told of each error of a task, and remembers those that are caused by a lack of space.
type DiskMonitor interface {
	NoteFailure(err error, retryAfter time.Duration)
}

// Repeater repeats tasks, and logs their errors and panics.
type Repeater struct {
	db    *database.DB
	disk  DiskMonitor
	lease time.Duration
	log   *slog.Logger
}

// NewRepeater returns a Runner. lease is how long a replica may stay silent before its tasks go to another.
func NewRepeater(db *database.DB, disk DiskMonitor, lease time.Duration, log *slog.Logger) *Repeater {
	return &Repeater{db: db, disk: disk, lease: lease, log: log}
}

// LeaseCheckInterval is how often to look for leases that have run out.
func (r *Repeater) LeaseCheckInterval() time.Duration { return min(time.Second, r.lease/6) }

// Every calls task at once, and again after each interval and each signal, until the context ends.
// signal may be nil. An error is logged as "cannot " + what.
func (r *Repeater) Every(
	ctx context.Context, interval time.Duration, signal <-chan struct{}, what string, task func() error,
) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		err := panics.Catch(task)
		if err != nil && ctx.Err() == nil {
			r.disk.NoteFailure(err, 0)
			r.log.Error("cannot "+what, "error", err)
		}

		select {
		case <-ctx.Done():
		case <-signal:
		case <-ticker.C:
		}
	}
}
