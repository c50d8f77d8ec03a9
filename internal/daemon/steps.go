package daemon

import (
	"context"
	"errors"
	"io"
	"net/netip"

	"github.com/ingot-ci/ingot/job"
)

// Watch lets the daemon execute one step while solve runs, and passes each of the daemon's reports to handle. solve
// is to have BuildKit solve the step. If handle fails, the step is killed. The input channel may be nil.
func (c *Client) Watch(
	ctx context.Context,
	request WatchRequest,
	input <-chan Input,
	handle func(StepReport) error,
	solve func() error,
) error {
	// The first report says that the daemon will allow the execution.
	call, _, err := MethodWatch.begin(ctx, c.conn.rpc, request)
	if err != nil {
		return err
	}
	defer call.cancel()

	var solveErr error
	solved := make(chan struct{})
	go func() {
		defer close(solved)
		solveErr = solve()
	}()
	go sendInput(call, input, solved)

	if err := receiveReports(call, handle); err != nil {
		// Ending the call kills the step, which lets solve return.
		call.cancel()
		<-solved
		return err
	}
	<-solved
	return solveErr
}

// sendInput passes input to a step until the step is solved, and then hangs up.
func sendInput(call *clientCall[StepReport], input <-chan Input, solved <-chan struct{}) {
	for {
		select {
		case next := <-input:
			_ = call.stream.SendMsg(&next)
		case <-solved:
			_ = call.stream.CloseSend()
			return
		}
	}
}

// receiveReports passes each report to handle, until the daemon ends the call.
func receiveReports(call *clientCall[StepReport], handle func(StepReport) error) error {
	for {
		report, err := call.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := handle(report); err != nil {
			return err
		}
	}
}

// Network makes a job's network, which lasts until release is called or the context ends.
//
// Unless approve is nil, the job's traffic to a host waits until approve has returned for that host. If approve fails,
// the job reaches no further host.
func (c *Client) Network(
	ctx context.Context,
	request NetworkRequest,
	approve func(job.Host) error,
) (reply NetworkReply, release func(), err error) {
	request.AsksApproval = approve != nil
	call, reply, err := MethodNetwork.begin(ctx, c.conn.rpc, request)
	if err != nil {
		return NetworkReply{}, nil, err
	}
	if approve != nil {
		go approveHosts(call, approve)
	}
	return reply, call.cancel, nil
}

// approveHosts answers the daemon's questions about a network, and ends the call at the first failure.
func approveHosts(call *clientCall[NetworkReply], approve func(job.Host) error) {
	defer call.cancel()
	for {
		question, err := call.next()
		if err != nil {
			return
		}
		if err := approve(question.Asks); err != nil {
			return
		}
		if err := call.stream.SendMsg(&Input{}); err != nil {
			return
		}
	}
}

// Reached returns the hosts that the containers of a network have connected to since the last call.
func (c *Client) Reached(ctx context.Context, token netip.Addr) (Reached, error) {
	return MethodReached.ask(ctx, c.conn.rpc, token)
}
