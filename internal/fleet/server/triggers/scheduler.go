package triggers

import (
	"context"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/robfig/cron/v3"

	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/background"
	"github.com/ingot-ci/ingot/internal/fleet/server/text"
	"github.com/ingot-ci/ingot/pipeline"
)

const (
	// maxSchedules bounds the schedules of one project.
	maxSchedules = 50
	// minInterval is the least time between two runs of one schedule.
	minInterval = time.Minute
)

// Scheduler stores a trigger whenever a schedule is due. A project's schedules are those in the pipeline at the tip
// of its default branch. They go by the database's clock.
type Scheduler struct {
	db *database.DB
}

// NewScheduler returns the Scheduler of a database.
func NewScheduler(db *database.DB) *Scheduler { return &Scheduler{db: db} }

// nextTime returns when a schedule is next due, or the zero time if it never is. A cron expression is in UTC unless it
// names a zone, as replicas may have different local zones.
func nextTime(expression string, after time.Time) time.Time {
	parsed, err := cron.ParseStandard(expression)
	if err != nil {
		return time.Time{}
	}
	if every, ok := parsed.(cron.ConstantDelaySchedule); ok {
		return after.Add(max(every.Delay, minInterval))
	}
	return parsed.Next(after.UTC())
}

// replace sets the schedules of a project. It leaves out those that cannot be stored.
func (s *Scheduler) replace(ctx context.Context, project string, declared []pipeline.Schedule) error {
	now, err := s.db.Now(ctx)
	if err != nil {
		return err
	}
	var schedules []record.Schedule
	for _, schedule := range declared[:min(len(declared), maxSchedules)] {
		if text.IsName(schedule.Name) && text.IsStorable(schedule.Cron) {
			schedules = append(schedules, record.Schedule{Schedule: schedule, Due: nextTime(schedule.Cron, now)})
		}
	}
	return s.db.Write(ctx, func(tx database.Tx) error { return tx.Schedules().Replace(ctx, project, schedules) })
}

// Run fires the schedules as they become due, until the context ends.
func (s *Scheduler) Run(ctx context.Context, repeater *background.Repeater) {
	repeater.Every(ctx, time.Second, nil, "fire a schedule", func() error {
		now, err := s.db.Now(ctx)
		if err != nil {
			return err
		}
		return s.FireDue(ctx, now)
	})
}

// FireDue stores a trigger for each schedule that is due at the given time. A schedule that has missed several times
// gets only one trigger.
func (s *Scheduler) FireDue(ctx context.Context, now time.Time) error {
	due, err := s.db.Schedules().Due(ctx, now)
	if err != nil {
		return err
	}
	for _, schedule := range due {
		err := s.db.WriteDurably(ctx, func(tx database.Tx) error { return fire(ctx, tx, schedule, now) })
		if err != nil {
			return err
		}
	}
	return nil
}

// fire moves a schedule on to its next time. It adds a trigger unless another replica was quicker, or the schedule's
// last trigger is still open.
func fire(ctx context.Context, tx database.Tx, schedule record.Schedule, now time.Time) error {
	isFirst, err := tx.Schedules().Advance(ctx, schedule, nextTime(schedule.Cron, now))
	if err != nil || !isFirst {
		return err
	}
	const hashLength = 16
	idPrefix := "schedule " + digest.FromString(schedule.Name).Encoded()[:hashLength] + " "
	open, err := tx.Triggers().CountOpen(ctx, schedule.Project, idPrefix)
	if err != nil || open > 0 {
		return err
	}
	_, err = tx.Triggers().Add(ctx, schedule.Project, idPrefix+text.RandomID(), record.Cause{Schedule: schedule.Name})
	return err
}

// MendDueTimes corrects due times that lie too far in the future because a clock was once ahead.
func (s *Scheduler) MendDueTimes(ctx context.Context) error {
	schedules, err := s.db.Schedules().List(ctx)
	if err != nil {
		return err
	}
	// The time is read second, so that it is not from before a schedule last fired.
	now, err := s.db.Now(ctx)
	if err != nil {
		return err
	}
	for _, schedule := range schedules {
		next := nextTime(schedule.Cron, now)
		if next.IsZero() || schedule.Due.Sub(next) < minInterval {
			continue
		}
		if _, err := s.db.Schedules().Advance(ctx, schedule, next); err != nil {
			return err
		}
	}
	return nil
}
