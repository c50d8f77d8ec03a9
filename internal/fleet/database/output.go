package database

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/job"
)

// All that a job prints, in all its attempts, is one stream. Each row of its events says how far the stream has come
// with it, and where steps begin and end. So a line is found without reading what is before it.

// Position is a place in a text.
type Position struct {
	Bytes int64 `json:"bytes,omitempty"`
	// Feeds counts the line feeds before it. Midline is true after any other byte.
	Feeds   int64 `json:"feeds,omitempty"`
	Midline bool  `json:"midline,omitempty"`
}

// After returns the position after more text.
func (p Position) After(text []byte) Position {
	if len(text) == 0 {
		return p
	}
	return Position{
		p.Bytes + int64(len(text)), p.Feeds + int64(bytes.Count(text, []byte{'\n'})), text[len(text)-1] != '\n',
	}
}

// Printed is how far the stream of a job in the queue has come.
type Printed struct {
	Position
	// Fence is that of the lease in which Step has begun, or 0 once it has ended.
	Fence int64 `json:"fence,omitempty"`
	Step  int   `json:"step,omitempty"`
}

// Mark is the start of a job, or the start or end of a step, and its place in the stream.
type Mark struct {
	Kind api.EventKind `json:"kind"`
	Position
	Time   time.Time       `json:"time,omitzero"`
	Fence  int64           `json:"fence,omitempty"`
	Steps  []string        `json:"steps,omitempty"`
	Step   int             `json:"step,omitempty"`
	Cached bool            `json:"cached,omitempty"`
	Result *job.StepResult `json:"result,omitempty"`
}

// outputIndex is what a row of events says of a job's stream. job is nil for a row that has no part in any.
type outputIndex struct {
	job   *string
	end   Position
	marks []Mark
}

// AppendBatch is Append for the events of a job's agent. It moves on the job's Printed, which Advance stores.
func (tx Tx) AppendBatch(ctx context.Context, j *Job, events []api.Event) error {
	var index outputIndex
	for _, event := range events {
		p := &j.Printed
		mark := Mark{
			Kind:     api.StepStarted,
			Position: p.Position,
			Time:     time.Now().UTC(),
			Fence:    j.Fence,
			Step:     event.Step,
			Cached:   event.Cached,
		}
		switch event.Kind {
		case api.StepStarted, api.StepOutput:
			if p.Fence != j.Fence || p.Step != event.Step {
				index.marks = append(index.marks, mark)
				p.Fence = j.Fence
				p.Step = event.Step
			}
			if event.Kind == api.StepOutput {
				p.Position = p.After(event.Data)
			}
		case api.StepEnded:
			mark.Kind = api.StepEnded
			mark.Result = event.Result
			index.marks = append(index.marks, mark)
			p.Fence = 0
		default:
			continue
		}
		index.job = &j.Name
		index.end = p.Position
	}
	return tx.append(ctx, Charge{Run: j.Run}, index, events)
}

// Marks returns those of a job, and the end of its stream.
func (tx Tx) Marks(ctx context.Context, run, name string) (marks []Mark, end Position, err error) {
	var last int64
	end, err = one(ctx, tx, func(p *Position) []any { return []any{&last, &p.Bytes, &p.Feeds, &p.Midline} },
		"SELECT seq, bytes, feeds, midline FROM events WHERE run = $1 AND job = $2 ORDER BY feeds DESC, bytes DESC, seq DESC"+unforeseen("1"), run, name)
	if errors.Is(err, ErrNotFound) {
		return nil, end, nil
	} else if err != nil {
		return nil, end, err
	}
	// With a bound on seq in the query, a planner might read all events of the run.
	type row struct {
		seq   int64
		marks []Mark
	}
	rows, err := all(ctx, tx, func(r *row) []any { return []any{&r.seq, document(&r.marks)} },
		"SELECT seq, marks FROM events WHERE run = $1 AND job = $2 AND marks IS NOT NULL ORDER BY seq", run, name)
	for _, r := range slices.DeleteFunc(rows, func(r row) bool { return r.seq > last }) {
		marks = append(marks, r.marks...)
	}
	return marks, end, err
}

// StartedJobs returns the names of those of a run that have been in the queue.
func (tx Tx) StartedJobs(ctx context.Context, run string) ([]string, error) {
	return all(ctx, tx, only[string], "SELECT DISTINCT job FROM events WHERE run = $1 AND marks IS NOT NULL", run)
}

// Output returns some of a job's stream, and where that ends. It starts with the first row that
// ends after more feeds than a position has, or after as many and more bytes.
func (tx Tx) Output(
	ctx context.Context,
	run, name string,
	after Position,
	rows int,
) (text []byte, end Position, err error) {
	err = tx.batches(ctx, 2<<20, []any{&end.Bytes, &end.Feeds, &end.Midline}, func(batch []api.Event) {
		for _, event := range batch {
			if event.Kind == api.StepOutput {
				text = append(text, event.Data...)
			}
		}
	}, "SELECT bytes, feeds, midline, data FROM events WHERE run = $1 AND job = $2 AND (feeds, bytes) > ($3, $4) ORDER BY feeds, bytes, seq"+unforeseen("$5"),
		run, name, after.Feeds, after.Bytes, rows)
	return text, end, err
}
