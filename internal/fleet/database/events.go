package database

import (
	"context"
	"encoding/json"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

// Append adds events to a run. Its row orders the writers, so no reader sees a gap. A Fence of 0 is not checked.
// A job's start comes by itself.
func (tx Tx) Append(ctx context.Context, c Charge, events ...api.Event) error {
	var index outputIndex
	if len(events) == 1 && events[0].Kind == api.JobStarted {
		index = outputIndex{job: &events[0].Job, marks: []Mark{{Kind: api.JobStarted, Steps: events[0].Steps}}}
	}
	return tx.append(ctx, c, index, events)
}

func (tx Tx) append(ctx context.Context, c Charge, index outputIndex, events []api.Event) error {
	tx.notify(EventsTopic(c.Run))
	for i := range events {
		events[i].Time = time.Now().UTC()
	}
	data, err := json.Marshal(events)
	if err != nil {
		return err
	}
	seq, err := one(ctx, tx, only[int64],
		"UPDATE runs SET events = events + 1 WHERE id = $1 AND (fence = $2 OR $2 = 0) AND finished = 0 RETURNING events", c.Run, c.Fence)
	if err != nil {
		return fenced(err)
	}
	var marks any
	if len(index.marks) > 0 {
		marks = document(&index.marks)
	}
	return tx.do(ctx, "INSERT INTO events VALUES ($1, $2, $3, $4, $5, $6, $7, $8)", c.Run, seq, index.job,
		index.end.Feeds, index.end.Bytes, index.end.Midline, marks, s2.Encode(nil, data))
}

// batches passes use the events of each row, until they are enough bytes of JSON. They are its last column, and into takes the others.
func (tx Tx) batches(
	ctx context.Context,
	enough int,
	into []any,
	use func([]api.Event),
	query string,
	args ...any,
) error {
	rows, err := tx.executor.QueryContext(tx.patient(ctx), query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for size := 0; size < enough && rows.Next(); {
		var data []byte
		var batch []api.Event
		err = rows.Scan(append(into, &data)...)
		if err == nil {
			data, err = s2.Decode(nil, data)
		}
		if err == nil {
			err = json.Unmarshal(data, &batch)
		}
		if err != nil {
			return err
		}
		use(batch)
		size += len(data)
	}
	return rows.Err()
}

// Events returns some of those after a cursor, and the cursor after them.
func (tx Tx) Events(ctx context.Context, run string, cursor int64) (events []api.Event, next int64, err error) {
	next = cursor
	err = tx.batches(ctx, 4<<20, []any{&next}, func(batch []api.Event) { events = append(events, batch...) },
		"SELECT seq, data FROM events WHERE run = $1 AND seq > $2 ORDER BY seq LIMIT 64", run, cursor)
	if err != nil {
		return nil, cursor, err
	}
	return events, next, nil
}
