package shared

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

const (
	// minSpeed is the least average speed of a transfer, in bytes a second.
	minSpeed = 1 << 20
	// timeoutsPerCall is how many time-outs a call may take in all, on top of the time for its bytes.
	timeoutsPerCall = 3
)

// withWatchdog makes a call to a Storage that transfers size bytes. It gives up if the call reports no progress for
// the time-out, or is slower than minSpeed. It returns even if the call ignores its context, as a read from a dead NFS
// server does. The call then goes on in the background.
func withWatchdog[T any](
	ctx context.Context,
	timeout time.Duration,
	size int64,
	call func(ctx context.Context, progress func()) (T, error),
) (T, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(timeout, func() { cancel(fmt.Errorf("no answer for %s", timeout)) })
	defer silence.Stop()
	limit := timeoutsPerCall*timeout + time.Duration(size/minSpeed)*time.Second
	deadline := time.AfterFunc(limit, func() { cancel(errors.New("it moves less than 1 MiB a second")) })
	defer deadline.Stop()

	type answer struct {
		value T
		err   error
	}
	answers := make(chan answer, 1)
	go func() {
		value, err := call(ctx, func() { silence.Reset(timeout) })
		answers <- answer{value, err}
	}()

	select {
	case answer := <-answers:
		// If the call has failed because its context ended, the context's cause is the better error.
		if answer.err == nil || ctx.Err() == nil {
			return answer.value, answer.err
		}
	case <-ctx.Done():
	}
	var zero T
	return zero, context.Cause(ctx)
}

// doWithWatchdog is like withWatchdog, for a call that returns only an error.
func doWithWatchdog(
	ctx context.Context,
	timeout time.Duration,
	size int64,
	call func(ctx context.Context, progress func()) error,
) error {
	_, err := withWatchdog(ctx, timeout, size, func(ctx context.Context, progress func()) (struct{}, error) {
		return struct{}{}, call(ctx, progress)
	})
	return err
}

// readEntry reads an entry under a watchdog.
func readEntry(ctx context.Context, storage Storage, timeout time.Duration, tag string) ([]byte, error) {
	return withWatchdog(ctx, timeout, 0, func(ctx context.Context, _ func()) ([]byte, error) {
		return storage.Entry(ctx, tag)
	})
}

// progressReader reports the size of each read, and fails once its context has ended.
type progressReader struct {
	io.ReadCloser
	ctx    context.Context
	onRead func(n int)
}

func (r progressReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := r.ReadCloser.Read(p)
	r.onRead(n)
	return n, err
}
