package repodb

import (
	"context"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/database/sqldb"
)

// Schedules stores the schedules of projects, and when each fires next.
type Schedules struct{ tx sqldb.Tx }

// NewSchedules returns the store of schedules.
func NewSchedules(tx sqldb.Tx) Schedules { return Schedules{tx} }

const selectSchedules = "SELECT project, name, cron, due FROM schedules "

func scheduleColumns(schedule *record.Schedule) []any {
	return []any{&schedule.Project, &schedule.Name, &schedule.Cron, sqldb.Time(&schedule.Due)}
}

// Replace replaces all schedules of a project. A schedule that has not changed keeps its time.
func (s Schedules) Replace(ctx context.Context, project string, schedules []record.Schedule) error {
	const deleteAll = "DELETE FROM schedules WHERE project = $1 RETURNING project, name, cron, due"
	previous, err := sqldb.All(ctx, s.tx, scheduleColumns, deleteAll, project)
	if err != nil {
		return err
	}

	for _, schedule := range schedules {
		for _, old := range previous {
			if old.Schedule == schedule.Schedule {
				schedule.Due = old.Due
			}
		}
		const insert = "INSERT INTO schedules VALUES ($1, $2, $3, $4)"
		due := max(schedule.Due.UnixMilli(), 0)
		if err := s.tx.Exec(ctx, insert, project, schedule.Name, schedule.Cron, due); err != nil {
			return err
		}
	}
	return nil
}

// List returns the schedules of all projects.
func (s Schedules) List(ctx context.Context) ([]record.Schedule, error) {
	return sqldb.All(ctx, s.tx, scheduleColumns, selectSchedules)
}

// Due returns the schedules whose time has come.
func (s Schedules) Due(ctx context.Context, now time.Time) ([]record.Schedule, error) {
	return sqldb.All(ctx, s.tx, scheduleColumns, selectSchedules+"WHERE due > 0 AND due <= $1", now.UnixMilli())
}

// Advance sets when a schedule fires next. It is a compare-and-swap: if several replicas try at once, only one gets
// true.
func (s Schedules) Advance(ctx context.Context, schedule record.Schedule, next time.Time) (bool, error) {
	const query = "UPDATE schedules SET due = $4 WHERE project = $1 AND name = $2 AND due = $3"
	return s.tx.ExecAffected(ctx, query,
		schedule.Project, schedule.Name, schedule.Due.UnixMilli(), max(next.UnixMilli(), 0))
}
