package distribution

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// errSilent is wrapped by the error for a registry that was silent for the whole time-out.
var errSilent = errors.New("no answer")

// errBroken is wrapped by the error for an answer that broke off before its end.
var errBroken = errors.New("the transfer broke")

// watchdog is a transport that ends a request whose registry is silent. It is the lowest layer of the client, so
// the time that a request spends in the client's own queues and locks never counts as silence.
type watchdog struct {
	next    http.RoundTripper
	timeout time.Duration
}

// writeFactor multiplies the time-out for a write, as a registry may copy a whole blob before it answers.
const writeFactor = 10

func (w watchdog) RoundTrip(request *http.Request) (*http.Response, error) {
	timeout := w.timeout
	if request.Method != http.MethodGet && request.Method != http.MethodHead {
		timeout *= writeFactor
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	silence := time.AfterFunc(timeout, func() { cancel(fmt.Errorf("%w for %s", errSilent, timeout)) })
	defer silence.Stop()
	request = request.WithContext(ctx)
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = sentBody{ReadCloser: request.Body, silence: silence, timeout: timeout}
	}
	response, err := w.next.RoundTrip(request)
	if err != nil {
		err = causeOf(ctx, err)
		cancel(nil)
		return nil, err
	}
	response.Body = receivedBody{content: response.Body, ctx: ctx, cancel: cancel, silence: silence, timeout: timeout}
	return response, nil
}

// causeOf returns the reason why a context has ended, which says more than the error that followed. If the context
// is still live, it returns err.
func causeOf(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// sentBody is the body of a request. Each Read shows that the registry has taken the bytes before, and restarts the
// time-out.
type sentBody struct {
	io.ReadCloser
	silence *time.Timer
	timeout time.Duration
}

func (b sentBody) Read(p []byte) (int, error) {
	b.silence.Reset(b.timeout)
	return b.ReadCloser.Read(p)
}

// receivedBody is the body of an answer. The time-out runs only during a Read, as a slow reader is not the
// registry's fault.
type receivedBody struct {
	content io.ReadCloser
	ctx     context.Context
	cancel  context.CancelCauseFunc
	silence *time.Timer
	timeout time.Duration
}

func (b receivedBody) Read(p []byte) (int, error) {
	b.silence.Reset(b.timeout)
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
