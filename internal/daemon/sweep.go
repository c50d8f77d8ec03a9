package daemon

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// SweepIfGone is Discard for the home's daemon after its death. Only a daemon can
// delete BuildKit's snapshots, so it launches one that does that and ends.
func (c *Client) SweepIfGone(ctx context.Context) error {
	if c.Remote || c.Stock {
		return nil
	}
	asking, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if _, err := MethodStatus.ask(asking, c.link.conn, None{}); status.Code(err) != codes.Unavailable {
		return nil
	}
	err := sweep(ctx, c.home)
	if err == nil {
		return nil
	}
	// Another command may have started a new daemon, which discards as it starts.
	if _, absent := StatusOf(ctx, c.home); absent == nil {
		return nil
	}
	return err
}
