package background

import (
	"context"
	"sync"
	"time"

	"github.com/ingot-ci/ingot/internal/fault/panics"
	"github.com/ingot-ci/ingot/internal/fleet/database/topic"
)

// LeasedTasks describes a kind of task, such as polling a repository, that one replica works on at a time.
// The replica renews the task's lease while it works, so another takes the task over if the replica dies.
type LeasedTasks[T any] struct {
	// What describes the task in the log, where an error appears as "cannot " + What.
	What string
	// Topic changes when a task may have become due.
	Topic topic.Name
	// Take leases the tasks that are due.
	Take func(ctx context.Context, lease time.Duration) ([]T, error)
	// Do works on a task, and returns the pause after which the task is due again.
	// Postpone then gets the task with the changes that Do has made.
	Do func(ctx context.Context, task *T) (pause time.Duration, err error)
	// Postpone makes a task due after a pause. A call with the lease's duration renews the lease.
	Postpone func(ctx context.Context, task T, pause time.Duration) error
}

// Run takes tasks and works on each in a goroutine. It returns when the context and those goroutines have ended.
func (t LeasedTasks[T]) Run(ctx context.Context, repeater *Repeater) {
	changed, unsubscribe := repeater.db.Subscribe(t.Topic)
	defer unsubscribe()
	var working sync.WaitGroup
	defer working.Wait()

	repeater.Every(ctx, repeater.LeaseCheckInterval(), changed, t.What, func() error {
		tasks, err := t.Take(ctx, repeater.lease)
		for _, task := range tasks {
			working.Go(func() { t.work(ctx, repeater, task) })
		}
		return err
	})
}

// work does one task under its lease, and then sets the time at which the task is due again.
func (t LeasedTasks[T]) work(ctx context.Context, repeater *Repeater, task T) {
	leased, endLease := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	// Do may change the task, so the renewals get a copy.
	asTaken := task
	renewing.Go(func() {
		t.renew(leased, asTaken, repeater.lease)
		endLease()
	})

	// After a panic, the task is due again when its lease would have ended.
	pause := repeater.lease
	err := panics.Catch(func() error {
		var err error
		pause, err = t.Do(leased, &task)
		return err
	})
	if err != nil && leased.Err() == nil {
		repeater.log.Error("cannot "+t.What, "error", err)
	}
	endLease()
	renewing.Wait()

	// The task is handed back even while the server is stopping.
	releasing, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	err = t.Postpone(releasing, task, pause)
	if err == nil && pause == 0 {
		repeater.db.Wake(t.Topic)
	}
}

// renew keeps a task's lease until the context ends or a renewal fails.
func (t LeasedTasks[T]) renew(ctx context.Context, task T, lease time.Duration) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(lease / 3):
		}
		if err := t.Postpone(ctx, task, lease); err != nil {
			return
		}
	}
}
