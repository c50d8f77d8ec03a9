package database

import (
	"context"
	"errors"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

// Stay is a job's time in the queue.
type Stay struct {
	Queued, Claimed time.Time
	// Agent is the name of the last that took it, and Fence the number of that lease.
	Agent string
	Fence int64
}

const stayFields = "queued, claimed, coalesce((SELECT agents.name FROM agents WHERE agents.id = agent), ''), fence"

func stayColumns(s *Stay) []any {
	return []any{(*moment)(&s.Queued), (*moment)(&s.Claimed), &s.Agent, &s.Fence}
}

// End is how a job of a run has ended.
type End struct {
	api.Completion
	// Overtaken is true for a job that was skipped as a newer run has had its concurrency group, and so is not done.
	Overtaken bool `json:"overtaken,omitempty"`
}

// EndJob records how a job ended, unless that is known already. Without a Fence, the job only stands from an earlier run.
func (tx Tx) EndJob(ctx context.Context, c Charge, end End) error {
	name := end.Outcome.Name
	ended := time.Now()
	stay, err := one(ctx, tx, stayColumns,
		"UPDATE queue SET state = 'taken' WHERE run = $1 AND name = $2 RETURNING "+stayFields, c.Run, name)
	if errors.Is(err, ErrNotFound) {
		stay.Queued = ended.Add(-end.Outcome.Duration)
	} else if err != nil {
		return err
	}
	var t api.Tally
	if c.Fence != 0 {
		t = tallyOf(&end.Outcome)
	}
	added, err := tx.exec(ctx,
		"INSERT INTO jobs VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT DO NOTHING",
		c.Run, name, stay.Queued.UnixMilli(), max(stay.Claimed.UnixMilli(), 0), ended.UnixMilli(), stay.Agent,
		stay.Fence, t.Jobs, t.Cached, t.Saved.Milliseconds(), document(&end))
	if err != nil || !added {
		return err
	}
	return tx.Append(ctx, c, api.Event{Kind: api.JobEnded, Job: name, Outcome: &end.Outcome})
}

// EndedJobs returns what EndJob has recorded.
func (tx Tx) EndedJobs(ctx context.Context, run string) ([]End, error) {
	return all(ctx, tx, asJSON[End], "SELECT data FROM jobs WHERE run = $1 ORDER BY name", run)
}

// Course is how far a job has come. One of InQueue and End is set.
type Course struct {
	Stay
	InQueue *Job
	End     *End
	Ended   time.Time
}

// Courses returns that of each job of a run that has had its turn, or with a name of that one.
func (tx Tx) Courses(ctx context.Context, run, name string) (map[string]Course, error) {
	condition := " WHERE run = $1"
	args := []any{run}
	if name != "" {
		condition = condition + " AND name = $2"
		args = append(args, name)
	}
	// In this order, none is missed that ends meanwhile.
	queued, err := all(ctx, tx, func(c *Course) []any {
		c.InQueue = &Job{}
		return append(stayColumns(&c.Stay), jobColumns(c.InQueue)...)
	}, "SELECT "+stayFields+", "+jobFields+" FROM queue"+condition, args...)
	if err != nil {
		return nil, err
	}
	ended, err := all(ctx, tx,
		func(c *Course) []any { return append(stayColumns(&c.Stay), (*moment)(&c.Ended), document(&c.End)) },
		"SELECT queued, claimed, agent, fence, ended, data FROM jobs"+condition, args...)
	courses := map[string]Course{}
	for _, c := range queued {
		courses[c.InQueue.Name] = c
	}
	for _, c := range ended {
		courses[c.End.Outcome.Name] = c
	}
	return courses, err
}
