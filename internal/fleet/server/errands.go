package server

import (
	"context"
	"sync"
	"time"

	"github.com/ingot-ci/ingot/internal/fault/panics"
	"github.com/ingot-ci/ingot/internal/fleet/database"
)

// errands is work with a forge that one replica does at a time, and that another takes over if that one dies.
type errands[T any] struct {
	what  string
	topic database.Topic
	take  func(ctx context.Context, lease time.Duration) ([]T, error)
	// do returns when it is due again.
	do func(context.Context, *T) (pause time.Duration, err error)
	// put makes it due after a pause, which also renews a lease.
	put func(ctx context.Context, errand T, pause time.Duration) error
}

func (e errands[T]) run(ctx context.Context, s *Server) {
	changed, stop := s.db.Subscribe(e.topic)
	defer stop()
	var running sync.WaitGroup
	defer running.Wait()
	s.every(ctx, min(time.Second, s.Lease/6), changed, e.what, func() error {
		taken, err := e.take(ctx, s.Lease)
		for _, errand := range taken {
			running.Go(func() { e.hold(ctx, s, errand) })
		}
		return err
	})
}

func (e errands[T]) hold(outer context.Context, s *Server, errand T) {
	ctx, cancel := context.WithCancel(outer)
	var renewing sync.WaitGroup
	taken := errand
	renewing.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(s.Lease / 3):
			}
			if e.put(ctx, taken, s.Lease) != nil {
				cancel()
			}
		}
	})
	// After a panic, it is due again when its lease would have ended.
	pause := s.Lease
	err := panics.Catch(func() (err error) {
		pause, err = e.do(ctx, &errand)
		return err
	})
	if err != nil && ctx.Err() == nil {
		s.Log.Error("cannot "+e.what, "error", err)
	}
	cancel()
	renewing.Wait()
	leaving, leave := context.WithTimeout(context.WithoutCancel(outer), time.Second)
	defer leave()
	if e.put(leaving, errand, pause) == nil && pause == 0 {
		s.db.Wake(e.topic)
	}
}
