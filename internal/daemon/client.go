package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"syscall"
	"time"

	buildkit "github.com/moby/buildkit/client"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/store/budget"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

// Client is attached to a daemon. It is safe for concurrent use.
type Client struct {
	BuildKit *buildkit.Client
	// Status is that of the moment of attaching. It is empty for a Stock daemon,
	// which is BuildKit's own. Remote is true for all but the home's daemon.
	Status        Status
	Stock, Remote bool
	// name and store are those of a Remote one.
	name    string
	store   *cas.Store
	closing sync.Once
	link    *link
	files   Files
	home    home.Home
	session *clientCall[AttachReply]
}

// Close detaches from the daemon, which stays.
func (c *Client) Close() {
	c.closing.Do(func() {
		// A daemon that is stuck must not keep the command from ending.
		timer := time.AfterFunc(time.Second, c.link.close)
		defer timer.Stop()
		_ = c.BuildKit.Close()
		if c.session != nil {
			c.session.hangUp()
		}
		c.link.close()
	})
}

// ErrGone is in the error for a daemon that has died, or gone silent.
var ErrGone = errors.New("stopped during the run")

// Explain replaces an error with its cause if the daemon has gone, and says whose disk a full one is.
func (c *Client) Explain(ctx context.Context, err error) error {
	if gone := c.Ping(ctx, patience); gone != nil {
		return gone
	}
	// An error that names a file of this process is not the daemon's.
	if !fault.IsDiskFull(err) || fault.Fix(err) != "" || fault.PathOf(err) != "" {
		return err
	}
	if c.Remote {
		return fault.WithFix(fmt.Errorf("the host %s has %w", c.name, syscall.ENOSPC), "make room on its disk")
	}
	return &fs.PathError{Op: "write", Path: c.files.Dir, Err: syscall.ENOSPC}
}

// Ping fails with ErrGone, unless the daemon answers or the context ends first.
func (c *Client) Ping(ctx context.Context, limit time.Duration) error {
	asking, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	// A stock daemon's refusal is a sign of life too.
	switch _, silence := MethodStatus.ask(asking, c.link.conn, None{}); {
	case silence == nil || status.Code(silence) == codes.Unimplemented || ctx.Err() != nil:
		return nil
	case c.Remote:
		return fault.WithFix(fmt.Errorf("the host %s %w", c.name, ErrGone), "`ingot hosts` shows which hosts are up")
	}
	return fault.WithFix(fmt.Errorf("the daemon %w", ErrGone),
		"run again, which starts a new one; its log is "+c.files.Log())
}

// Watch lets the daemon execute one step while solve runs, and passes each
// report to handle. If handle fails, the step is killed. Input may be nil.
func (c *Client) Watch(
	ctx context.Context,
	request WatchRequest,
	input <-chan Input,
	handle func(StepReport) error,
	solve func() error,
) error {
	call, err := MethodWatch.open(ctx, c.link.conn, request)
	if err != nil {
		return err
	}
	defer call.cancel()
	if _, err := call.next(); err != nil {
		return err
	}
	solved := make(chan error, 1)
	solving, endSolving := context.WithCancel(context.Background())
	go func() {
		defer endSolving()
		solved <- solve()
	}()
	go func() {
		for {
			select {
			case typed := <-input:
				_ = call.stream.SendMsg(&typed)
			case <-solving.Done():
				_ = call.stream.CloseSend()
				return
			}
		}
	}()
	for {
		report, err := call.next()
		if errors.Is(err, io.EOF) {
			return <-solved
		}
		if err == nil {
			err = handle(report)
		}
		if err != nil {
			call.cancel()
			return cmp.Or(err, <-solved)
		}
	}
}

// Network makes a job's network. It lasts until release is called, or the context ends.
func (c *Client) Network(ctx context.Context, request NetworkRequest) (reply NetworkReply, release func(), err error) {
	call, err := MethodNetwork.open(ctx, c.link.conn, request)
	if err != nil {
		return reply, nil, err
	}
	reply, err = call.next()
	if err != nil {
		call.cancel()
	}
	return reply, call.cancel, err
}

// DropLayers leaves the layers of a build's generation to the next Discard.
func (c *Client) DropLayers(ctx context.Context, generation string) error {
	if c.Stock {
		return nil
	}
	_, err := MethodDropLayers.ask(ctx, c.link.conn, generation)
	return err
}

// Discard deletes the filesystems that no later run can use, in which a step
// may have left a secret.
func (c *Client) Discard(ctx context.Context) error {
	if c.Stock {
		return budget.Disk{BuildKit: stockDisk{c.BuildKit}}.Discard(ctx)
	}
	if _, err := MethodDiscard.ask(ctx, c.link.conn, None{}); err != nil {
		return fmt.Errorf("discarding the files of steps: %w", err)
	}
	return nil
}

// Trim evicts as the policy says, and reports the usage that is left.
func (c *Client) Trim(ctx context.Context, policy budget.Policy) (budget.Report, error) {
	report, err := MethodTrim.ask(ctx, c.link.conn, policy)
	if err != nil {
		err = c.Explain(ctx, err)
	}
	return report, err
}
