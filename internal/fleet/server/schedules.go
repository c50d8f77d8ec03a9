package server

import (
	"context"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/robfig/cron/v3"

	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/pipeline"
)

const maxSchedules = 50

// nextTime is in UTC unless the cron names a zone, as replicas may differ in theirs. It is zero for one that never comes.
func nextTime(schedule pipeline.Schedule, after time.Time) time.Time {
	parsed, err := cron.ParseStandard(schedule.Cron)
	if err != nil {
		return time.Time{}
	} else if every, is := parsed.(cron.ConstantDelaySchedule); is {
		return after.Add(max(every.Delay, time.Minute))
	}
	return parsed.Next(after.UTC())
}

func (s *Server) putSchedules(ctx context.Context, project string, planned []pipeline.Schedule) error {
	now, err := s.db.Now(ctx)
	if err != nil {
		return err
	}
	var schedules []record.Schedule
	for _, schedule := range planned[:min(len(planned), maxSchedules)] {
		if checkName("", schedule.Name) == nil && checkText("", schedule.Cron) == nil {
			schedules = append(schedules, record.Schedule{Schedule: schedule, Due: nextTime(schedule, now)})
		}
	}
	return s.db.Write(ctx, func(tx database.Tx) error { return tx.Schedules().Replace(ctx, project, schedules) })
}

func (s *Server) keepSchedules(ctx context.Context) {
	s.every(ctx, time.Second, nil, "fire a schedule", func() error {
		now, err := s.db.Now(ctx)
		if err != nil {
			return err
		}
		return s.fire(ctx, now)
	})
}

// fire starts one run for all the times that a schedule has missed.
func (s *Server) fire(ctx context.Context, now time.Time) error {
	due, err := s.db.Schedules().Due(ctx, now)
	for _, schedule := range due {
		if err != nil {
			break
		}
		err = s.db.WriteDurably(ctx, func(tx database.Tx) error {
			if first, err := tx.Schedules().Advance(ctx, schedule, nextTime(schedule.Schedule, now)); err != nil || !first {
				return err
			}
			prefix := "schedule " + digest.FromString(schedule.Name).Encoded()[:16] + " "
			if open, err := tx.Triggers().CountOpen(ctx, schedule.Project, prefix); err != nil || open > 0 {
				return err
			}
			_, err := tx.Triggers().Add(ctx, schedule.Project, prefix+newID(), record.Cause{Schedule: schedule.Name})
			return err
		})
	}
	return err
}
