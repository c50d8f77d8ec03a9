// Package calltest lets tests call the daemon's handlers without gRPC.
package calltest

import (
	"context"
	"io"

	"github.com/ingot-ci/ingot/internal/daemon"
)

// Call is a daemon.Call whose client is a test.
type Call[Reply any] struct {
	// Replies receives what the handler sends. It has room for more replies than a test provokes.
	Replies chan Reply
	// Inputs takes what the client sends.
	Inputs chan daemon.Input

	ctx    context.Context
	cancel context.CancelFunc
	// ended is closed when the handler has returned.
	ended chan struct{}
}

// Start calls a handler on a new goroutine. The client hangs up when the context ends, or in HangUp.
func Start[Request, Reply any](
	ctx context.Context, handle func(Request, daemon.Call[Reply]) error, request Request,
) *Call[Reply] {
	const maxReplies = 64
	call := &Call[Reply]{
		Replies: make(chan Reply, maxReplies),
		Inputs:  make(chan daemon.Input),
		ended:   make(chan struct{}),
	}
	call.ctx, call.cancel = context.WithCancel(ctx)
	go func() {
		defer close(call.ended)
		_ = handle(request, call)
	}()
	return call
}

// HangUp ends the call, and waits for the handler to return.
func (c *Call[Reply]) HangUp() {
	c.cancel()
	<-c.ended
}

// Context implements daemon.Call.
func (c *Call[Reply]) Context() context.Context {
	return c.ctx
}

// Send implements daemon.Call.
func (c *Call[Reply]) Send(reply Reply) error {
	c.Replies <- reply
	return nil
}

// AwaitHangUp implements daemon.Call.
func (c *Call[Reply]) AwaitHangUp() {
	<-c.ctx.Done()
}

// NextInput implements daemon.Call.
func (c *Call[Reply]) NextInput() (daemon.Input, error) {
	select {
	case input := <-c.Inputs:
		return input, nil
	case <-c.ctx.Done():
		return daemon.Input{}, io.EOF
	}
}
