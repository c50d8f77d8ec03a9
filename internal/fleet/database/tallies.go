package database

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/job"
)

// A project has a tally for each day since 1970, and as day 0 one for all time. They outlast its runs.
const (
	day       = 24 * time.Hour
	shownDays = 30
)

func dayOf(t time.Time) int64 { return t.UnixMilli() / day.Milliseconds() }

// tallyOf returns what a job adds.
func tallyOf(outcome *job.Outcome) (t api.Tally) {
	if outcome.Status != job.Passed && outcome.Status != job.Failed || outcome.Result.Key == "" {
		return t
	}
	t.Jobs = 1
	if outcome.Cached {
		t.Cached = 1
	}
	for _, step := range outcome.Result.Steps {
		if step.Cached {
			// It is an agent's word.
			t.Saved += min(max(step.Duration, 0), 7*day)
		}
	}
	return t
}

// tally adds a run's jobs as it ends. One at a time, they would all wait for their project's row.
func (tx Tx) tally(ctx context.Context, run api.Run) error {
	return tx.do(ctx, `INSERT INTO tallies SELECT CAST($2 AS TEXT), day, sum(counted), sum(cached), sum(saved)
		FROM jobs, (SELECT 0 AS day UNION ALL SELECT CAST($3 AS BIGINT)) AS days WHERE run = $1 GROUP BY day ORDER BY day
		ON CONFLICT (project, day) DO UPDATE SET jobs = tallies.jobs + excluded.jobs, cached = tallies.cached + excluded.cached, saved = tallies.saved + excluded.saved`,
		run.ID, run.Project, dayOf(run.Finished))
}

// expireDays deletes the days that are no longer shown, as far as they are before a time.
func (tx Tx) expireDays(ctx context.Context, before time.Time) error {
	return tx.do(ctx, "DELETE FROM tallies WHERE day > 0 AND day < $1", min(dayOf(time.Now())-shownDays, dayOf(before)))
}

// Statistics covers the runs that have ended, of some projects, or with nil of all.
func (tx Tx) Statistics(ctx context.Context, projects []string) (s api.Statistics, err error) {
	type row struct{ day, jobs, cached, saved int64 }
	first := dayOf(time.Now()) - shownDays + 1
	for i := range int64(shownDays) {
		s.Days = append(s.Days, api.Day{Date: time.UnixMilli((first + i) * day.Milliseconds()).UTC()})
	}
	add := func(condition string, args ...any) error {
		rows, err := all(ctx, tx, func(r *row) []any { return []any{&r.day, &r.jobs, &r.cached, &r.saved} },
			"SELECT day, sum(jobs), sum(cached), sum(saved) FROM tallies "+condition+" GROUP BY day", args...)
		for _, r := range rows {
			t := &s.Tally
			if i := r.day - first; i >= 0 && i < shownDays {
				t = &s.Days[i].Tally
			} else if r.day != 0 {
				continue
			}
			t.Jobs = t.Jobs + r.jobs
			t.Cached = t.Cached + r.cached
			t.Saved += time.Duration(min(r.saved, (math.MaxInt64-t.Saved).Milliseconds())) * time.Millisecond
		}
		return err
	}
	if projects == nil {
		err = add("")
		return s, err
	}
	for _, project := range slices.Compact(slices.Sorted(slices.Values(projects))) {
		if err := add("WHERE project = $1", project); err != nil {
			return s, err
		}
	}
	return s, nil
}
