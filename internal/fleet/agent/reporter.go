package agent

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/job"
)

const (
	batchSize = 512 << 10
	// maxLive bounds the output of one job that is shown as it comes. The stored log has all of it.
	maxLive = 256 << 20
)

// reporter sends a job's events, and so keeps its lease. They wait in a file, so
// that no step is held up and no line is lost while the server is away.
type reporter struct {
	client *api.Client
	lease  time.Duration
	// stop cancels the job, and endLease gives it up.
	stop, endLease context.CancelCauseFunc
	// fence is nil unless the job must stop before its lease could pass to another.
	fence *time.Timer
	added chan struct{}

	mu              sync.Mutex
	spool           *os.File
	written, output int64
	// finished drops what follows the job's end. broken is why an event could not be kept.
	finished bool
	broken   error

	// sending orders the batches. next is sent until the server has answered.
	sending sync.Mutex
	sent    int64
	next    api.Progress
}

func startReporter(
	ctx context.Context,
	mirror api.Mirror,
	assignment *api.Assignment,
	stop, endLease context.CancelCauseFunc,
) (r *reporter, err error) {
	r = &reporter{
		client:   mirror.Client,
		lease:    assignment.Lease,
		stop:     stop,
		endLease: endLease,
		added:    make(chan struct{}, 1),
	}
	r.spool, err = mirror.Store.Temp()
	if err != nil {
		return nil, err
	}
	if assignment.Task.Exclusive {
		r.fence = time.AfterFunc(r.safeFor(),
			func() { endLease(errors.New("it cannot renew the lease on a job in a concurrency group")) })
	}
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-r.added:
			case <-time.After(r.lease / 6):
			}
			if err := r.flush(ctx, false); err != nil {
				endLease(err)
			}
			// Lines come in bursts.
			time.Sleep(25 * time.Millisecond)
		}
	}()
	return r, nil
}

// safeFor is how long after a request that renewed it the lease surely holds, with time to stop.
func (r *reporter) safeFor() time.Duration { return r.lease * 4 / 5 }

func (r *reporter) add(event job.Event) {
	travelling, travels := api.EventOf(event)
	r.mu.Lock()
	defer r.mu.Unlock()
	size := int64(len(travelling.Data))
	r.output += size
	if size > 0 && r.output > maxLive {
		travels = r.output-size <= maxLive
		travelling = api.Event{
			Kind: api.JobWaiting,
			Slow: true,
			Text: "no more than 256 MiB of its output is shown; `ingot logs` will have all",
		}
	}
	if !travels || r.finished || r.broken != nil {
		return
	}
	line, _ := json.Marshal(travelling)
	_, r.broken = r.spool.WriteAt(line, r.written)
	if r.broken == nil {
		r.written += int64(len(line))
	}
	select {
	case r.added <- struct{}{}:
	default:
	}
}

// fill reads the next batch, and reports whether that is the last for now.
func (r *reporter) fill() (last bool, err error) {
	r.mu.Lock()
	written := r.written
	broken := r.broken
	r.mu.Unlock()
	// The server may have this batch already, and would then pass over what was added to it.
	if len(r.next.Events) > 0 {
		return false, broken
	}
	events := json.NewDecoder(io.NewSectionReader(r.spool, r.sent, written-r.sent))
	for events.InputOffset() < batchSize && events.More() {
		var event api.Event
		if err := events.Decode(&event); err != nil {
			return false, err
		}
		r.next.Events = append(r.next.Events, event)
	}
	r.sent += events.InputOffset()
	return r.sent == written, broken
}

// flush sends all events so far, or else a batch without any.
func (r *reporter) flush(ctx context.Context, begin bool) (err error) {
	r.sending.Lock()
	defer r.sending.Unlock()
	r.next.Begin = r.next.Begin || begin
	for last := false; !last; {
		last, err = r.fill()
		if err != nil {
			return err
		}
		if err := api.Retry(ctx, patience, func() error { return r.send(ctx) }); err != nil {
			return err
		}
		if len(r.next.Events) > 0 {
			r.next.Batch = r.next.Batch + 1
			r.next.Events = nil
		}
	}
	return nil
}

func (r *reporter) send(ctx context.Context) error {
	// There is then time to try another replica.
	ctx, cancel := context.WithTimeout(ctx, r.lease/3)
	defer cancel()
	asked := time.Now()
	standing, refusal := api.Report.Call(ctx, r.client, r.next)
	err := refusal
	// A server that has no room for the events may still renew the lease. They are sent again all the same.
	if api.IsDiskFull(refusal) && len(r.next.Events) > 0 {
		standing, err = api.Report.Call(ctx, r.client, api.Progress{Batch: r.next.Batch})
	}
	if err == nil && r.fence != nil {
		r.fence.Reset(r.safeFor() - time.Since(asked))
	}
	if standing.Cancel {
		r.stop(errCanceled)
	}
	return refusal
}

// begin returns once the server knows that the job may have side effects from now on.
func (r *reporter) begin(running context.Context) error {
	if err := r.flush(running, true); err != nil {
		return err
	}
	return running.Err()
}

// finish sends the last events. The lease is still renewed afterwards.
func (r *reporter) finish(ctx context.Context) error {
	r.mu.Lock()
	r.finished = true
	r.mu.Unlock()
	err := r.flush(ctx, false)
	r.sending.Lock()
	if r.fence != nil {
		r.fence.Stop()
		r.fence = nil
	}
	r.sending.Unlock()
	return err
}
