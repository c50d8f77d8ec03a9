package daemon

import (
	"context"
	"net/netip"

	"github.com/ingot-ci/ingot/job"
)

// Reached is what a job's containers have connected to outside the job.
type Reached struct {
	BySteps, ByServices []job.Host
}

// Reached returns what the members of a network have connected to since the last call.
func (c *Client) Reached(ctx context.Context, network netip.Addr) (Reached, error) {
	return MethodReached.ask(ctx, c.link.conn, network)
}

// Abandon says that no run will reuse an execution that has passed, so that its filesystem takes up no room.
func (c *Client) Abandon(ctx context.Context, execution job.Execution) error {
	if c.Stock {
		return nil
	}
	_, err := MethodAbandon.ask(ctx, c.link.conn, execution)
	return err
}
