package rundb

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/database/sqldb"
	"github.com/ingot-ci/ingot/job"
)

const (
	day       = 24 * time.Hour
	shownDays = 30
	// allTime is the number of the day under which the counts of all time are stored.
	allTime = 0
	// longestStep bounds the time that one reused step counts as having saved, as the server cannot verify what the
	// agent reports.
	longestStep = 7 * day
)

// Statistics stores each project's counts of jobs, for each day and for all time. The counts outlast the runs.
type Statistics struct{ tx sqldb.Tx }

// NewStatistics returns the store of statistics.
func NewStatistics(tx sqldb.Tx) Statistics { return Statistics{tx} }

// dayOf returns the number of a time's day, counted from 1970 in UTC.
func dayOf(t time.Time) int64 { return t.UnixMilli() / day.Milliseconds() }

// countsOf returns what a job adds to the counts.
func countsOf(outcome *job.Outcome) record.JobCounts {
	hasVerdict := outcome.Status == job.Passed || outcome.Status == job.Failed
	if !hasVerdict || outcome.Result.Key == "" {
		return record.JobCounts{}
	}

	counts := record.JobCounts{Jobs: 1}
	if outcome.Cached {
		counts.Cached = 1
	}
	for _, step := range outcome.Result.Steps {
		if step.Cached {
			counts.Saved += min(max(step.Duration, 0), longestStep)
		}
	}
	return counts
}

// addRun adds the counts of a run's jobs when the run ends. If each job added its own, all jobs would wait for their
// project's row.
func (s Statistics) addRun(ctx context.Context, run record.Run) error {
	const query = `INSERT INTO tallies SELECT CAST($2 AS TEXT), day, sum(counted), sum(cached), sum(saved)
		FROM jobs, (SELECT 0 AS day UNION ALL SELECT CAST($3 AS BIGINT)) AS days
		WHERE run = $1 GROUP BY day ORDER BY day
		ON CONFLICT (project, day) DO UPDATE SET
			jobs = tallies.jobs + excluded.jobs,
			cached = tallies.cached + excluded.cached,
			saved = tallies.saved + excluded.saved`
	return s.tx.Exec(ctx, query, run.ID, run.Project, dayOf(run.Finished))
}

// expireDays deletes the days before the given time, unless they are still shown.
func (s Statistics) expireDays(ctx context.Context, before time.Time) error {
	firstKept := min(dayOf(time.Now())-shownDays, dayOf(before))
	return s.tx.Exec(ctx, "DELETE FROM tallies WHERE day > 0 AND day < $1", firstKept)
}

// Get returns the statistics of the given projects' runs that have ended. A nil list of projects stands for all.
func (s Statistics) Get(ctx context.Context, projects []string) (record.Statistics, error) {
	var statistics record.Statistics
	firstDay := dayOf(time.Now()) - shownDays + 1
	for i := range int64(shownDays) {
		date := time.UnixMilli((firstDay + i) * day.Milliseconds()).UTC()
		statistics.Days = append(statistics.Days, record.DayCounts{Date: date})
	}

	if projects == nil {
		err := s.sumInto(ctx, &statistics, "")
		return statistics, err
	}
	for _, project := range slices.Compact(slices.Sorted(slices.Values(projects))) {
		if err := s.sumInto(ctx, &statistics, "WHERE project = $1", project); err != nil {
			return statistics, err
		}
	}
	return statistics, nil
}

// sumInto adds the stored counts that meet a condition to statistics whose days have their dates.
func (s Statistics) sumInto(ctx context.Context, statistics *record.Statistics, condition string, args ...any) error {
	type daySum struct{ day, jobs, cached, savedMillis int64 }
	columns := func(sum *daySum) []any { return []any{&sum.day, &sum.jobs, &sum.cached, &sum.savedMillis} }
	query := "SELECT day, sum(jobs), sum(cached), sum(saved) FROM tallies " + condition + " GROUP BY day"
	sums, err := sqldb.All(ctx, s.tx, columns, query, args...)
	if err != nil {
		return err
	}

	firstDay := dayOf(statistics.Days[0].Date)
	for _, sum := range sums {
		var counts *record.JobCounts
		switch {
		case sum.day >= firstDay && sum.day < firstDay+shownDays:
			counts = &statistics.Days[sum.day-firstDay].JobCounts
		case sum.day == allTime:
			counts = &statistics.JobCounts
		default:
			continue
		}

		counts.Jobs += sum.jobs
		counts.Cached += sum.cached
		// The total stops at the longest time.Duration, and does not overflow.
		room := math.MaxInt64 - counts.Saved
		counts.Saved += time.Duration(min(sum.savedMillis, room.Milliseconds())) * time.Millisecond
	}
	return nil
}
