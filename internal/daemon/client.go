package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"syscall"
	"time"

	buildkit "github.com/moby/buildkit/client"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

// ErrGone is in the error for a daemon that has died, or has gone silent.
var ErrGone = errors.New("stopped during the run")

// Client is attached to one daemon. Connect and Dial return one. It is safe for concurrent use.
type Client struct {
	BuildKit *buildkit.Client
	// Status is the daemon's status at the moment of attaching. It is empty for a stock daemon.
	Status Status
	// Stock is true for a buildkitd without Ingot's service.
	Stock bool
	// Remote is true for every daemon but the home's own.
	Remote bool

	conn *connection
	// attachment is the call that keeps the client attached. It is nil for a stock daemon.
	attachment *clientCall[AttachReply]
	closeOnce  sync.Once

	// home is set for the home's own daemon.
	home home.Home
	// hostName and store are set for a remote daemon. The store holds the locks for a stock one.
	hostName string
	store    *cas.Store
}

// Close detaches from the daemon, which keeps running. It may be called more than once.
func (c *Client) Close() {
	c.closeOnce.Do(func() {
		// A daemon that is stuck must not keep the command from ending.
		forceClose := time.AfterFunc(time.Second, c.conn.close)
		defer forceClose.Stop()
		_ = c.BuildKit.Close()
		if c.attachment != nil {
			c.attachment.hangUp()
		}
		c.conn.close()
	})
}

// Ping fails with ErrGone if the daemon does not answer within the timeout. It returns nil if the context ends first.
func (c *Client) Ping(ctx context.Context, timeout time.Duration) error {
	pingCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_, err := MethodStatus.ask(pingCtx, c.conn.rpc, None{})
	// A stock daemon refuses the call, which is a sign of life too.
	if err == nil || status.Code(err) == codes.Unimplemented || ctx.Err() != nil {
		return nil
	}

	if c.Remote {
		gone := fmt.Errorf("the host %s %w", c.hostName, ErrGone)
		return fault.WithFix(gone, "`ingot hosts` shows which hosts are up")
	}
	gone := fmt.Errorf("the daemon %w", ErrGone)
	return fault.WithFix(gone, "run again, which starts a new one; its log is "+FilesOf(c.home).Log())
}

// Explain returns the error to show for a failed call to the daemon. If the daemon has gone, that is the real cause.
// If a disk is full, the error says whose.
func (c *Client) Explain(ctx context.Context, err error) error {
	if gone := c.Ping(ctx, responseTimeout); gone != nil {
		return gone
	}
	// An error that has a fix, or names a file of this process, does not come from the daemon.
	if !fault.IsDiskFull(err) || fault.Fix(err) != "" || fault.PathOf(err) != "" {
		return err
	}
	if c.Remote {
		return fault.WithFix(fmt.Errorf("the host %s has %w", c.hostName, syscall.ENOSPC), "make room on its disk")
	}
	return &fs.PathError{Op: "write", Path: FilesOf(c.home).Dir, Err: syscall.ENOSPC}
}
