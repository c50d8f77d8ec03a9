package daemon

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ingot-ci/ingot/internal/store/budget"
	"github.com/ingot-ci/ingot/job"
)

// Abandon says that no run will reuse an execution that has passed, so that the next Discard deletes its filesystem.
// It does nothing on a stock daemon.
func (c *Client) Abandon(ctx context.Context, execution job.Execution) error {
	if c.Stock {
		return nil
	}
	_, err := MethodAbandon.ask(ctx, c.conn.rpc, execution)
	return err
}

// DropLayers says that no build will reuse the layers of a generation, so that the next Discard deletes them. It does
// nothing on a stock daemon.
func (c *Client) DropLayers(ctx context.Context, generation string) error {
	if c.Stock {
		return nil
	}
	_, err := MethodDropLayers.ask(ctx, c.conn.rpc, generation)
	return err
}

// Discard deletes the filesystems that no later run can use, in which a step may have left a secret.
func (c *Client) Discard(ctx context.Context) error {
	if c.Stock {
		return budget.Disk{BuildKit: c.snapshots()}.Discard(ctx)
	}
	if _, err := MethodDiscard.ask(ctx, c.conn.rpc, None{}); err != nil {
		return fmt.Errorf("discarding the files of steps: %w", err)
	}
	return nil
}

// SweepIfGone does the work of Discard if the home's daemon has died, and nothing otherwise. Only a daemon can delete
// BuildKit's snapshots, so it launches one that does that and ends.
func (c *Client) SweepIfGone(ctx context.Context) error {
	if c.Remote || c.Stock || !c.isDisconnected(ctx) {
		return nil
	}
	sweepErr := sweep(ctx, c.home)
	if sweepErr == nil {
		return nil
	}
	if _, err := StatusOf(ctx, c.home); err == nil {
		// Another command has started a new daemon, which discards as it starts.
		return nil
	}
	return sweepErr
}

// isDisconnected reports whether the connection has broken. It is false for a daemon that is merely slow.
func (c *Client) isDisconnected(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err := MethodStatus.ask(ctx, c.conn.rpc, None{})
	return status.Code(err) == codes.Unavailable
}

// Trim evicts from the daemon's store and from its BuildKit as the policy says, and reports the usage that is left.
func (c *Client) Trim(ctx context.Context, policy budget.Policy) (budget.Report, error) {
	report, err := MethodTrim.ask(ctx, c.conn.rpc, policy)
	if err != nil {
		return report, c.Explain(ctx, err)
	}
	return report, nil
}
