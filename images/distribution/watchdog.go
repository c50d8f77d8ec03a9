package distribution

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// errSilent is in the error for a registry that has used up the client's patience.
var errSilent = errors.New("no answer")

// errBroken is in the error for an answer that has ended before all of it was there.
var errBroken = errors.New("the transfer broke")

// watchdog ends a request whose registry is silent. It lies below every queue and
// lock of the client, so the time that a request waits for its turn never counts.
type watchdog struct {
	next     http.RoundTripper
	patience time.Duration
}

// writeFactor multiplies the patience for a write, as a registry may copy a whole blob before it answers.
const writeFactor = 10

func (w watchdog) RoundTrip(request *http.Request) (*http.Response, error) {
	patience := w.patience
	if request.Method != http.MethodGet && request.Method != http.MethodHead {
		patience *= writeFactor
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	silence := time.AfterFunc(patience, func() { cancel(fmt.Errorf("%w for %s", errSilent, patience)) })
	defer silence.Stop()
	request = request.WithContext(ctx)
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = sentBody{ReadCloser: request.Body, silence: silence, patience: patience}
	}
	response, err := w.next.RoundTrip(request)
	if err != nil {
		err = causeOf(ctx, err)
		cancel(nil)
		return nil, err
	}
	response.Body = receivedBody{content: response.Body, ctx: ctx, cancel: cancel, silence: silence, patience: patience}
	return response, nil
}

// causeOf prefers the reason for which a context has ended to the error that this has led to.
func causeOf(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// sentBody counts it as a sign of life that the connection asks for more.
type sentBody struct {
	io.ReadCloser
	silence  *time.Timer
	patience time.Duration
}

func (b sentBody) Read(p []byte) (int, error) {
	b.silence.Reset(b.patience)
	return b.ReadCloser.Read(p)
}

// receivedBody runs the timer only during a Read, as a slow reader is not the registry's fault.
type receivedBody struct {
	content  io.ReadCloser
	ctx      context.Context
	cancel   context.CancelCauseFunc
	silence  *time.Timer
	patience time.Duration
}

func (b receivedBody) Read(p []byte) (int, error) {
	b.silence.Reset(b.patience)
	defer b.silence.Stop()
	n, err := b.content.Read(p)
	switch {
	case err == nil || errors.Is(err, io.EOF):
		return n, err
	case b.ctx.Err() != nil:
		return n, context.Cause(b.ctx)
	}
	return n, fmt.Errorf("%w: %w", errBroken, err)
}

func (b receivedBody) Close() error {
	defer b.cancel(nil)
	return b.content.Close()
}
