package server

import (
	"context"
	"errors"
	"time"
)

// mendDates brings back what a clock that was ahead has put off until its own distant future.
func (s *Server) mendDates(ctx context.Context) {
	s.every(ctx, 2*s.Lease, nil, "mend what a wrong clock has put off", func() error {
		return errors.Join(s.db.ShortenLeases(ctx, s.Lease), s.mendSchedules(ctx))
	})
}

func (s *Server) mendSchedules(ctx context.Context) error {
	// The time is read second, so that it is not from before a schedule last fired.
	schedules, err := s.db.Schedules().List(ctx)
	if err != nil {
		return err
	}
	now, err := s.db.Now(ctx)
	if err != nil {
		return err
	}
	for _, schedule := range schedules {
		next := nextTime(schedule.Schedule, now)
		if next.IsZero() || schedule.Due.Sub(next) < time.Minute {
			continue
		}
		if _, err := s.db.Schedules().Advance(ctx, schedule, next); err != nil {
			return err
		}
	}
	return nil
}
