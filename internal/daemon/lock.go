package daemon

import (
	"context"
	"sync"

	"github.com/ingot-ci/ingot/internal/store/cas"
)

// Lock is a lock that a client holds until it calls Release, or until the context of the request ends.
type Lock struct {
	// Slot is the slot that the client has got; see LockRequest.
	Slot int
	// Bypassed is true if the lock was granted although a suspended job still holds it. That job's step may be running.
	Bypassed bool
	Release  func()
}

// Lock waits for a lock. While it waits, it reports the current holder to the claim.
func (c *Client) Lock(ctx context.Context, request LockRequest, claim cas.Claim) (*Lock, error) {
	if c.Stock {
		return c.lockInStore(ctx, request, claim)
	}
	request.Holder = claim.Holder
	request.Optional = claim.Optional
	call, reply, err := MethodLock.begin(ctx, c.conn.rpc, request)
	if err != nil {
		return nil, err
	}
	for reply.Waiting {
		claim.Tell(reply.Holder)
		reply, err = call.next()
		if err != nil {
			call.cancel()
			return nil, err
		}
	}

	stopHeartbeats := func() {}
	if reply.WantsHeartbeats {
		sendHeartbeat := func() { _ = call.stream.SendMsg(&Input{}) }
		stopHeartbeats = sync.OnceFunc(claim.Beat(sendHeartbeat))
	}
	stopWatching := context.AfterFunc(ctx, stopHeartbeats)
	release := func() {
		stopWatching()
		stopHeartbeats()
		call.hangUp()
	}
	return &Lock{Slot: reply.Slot, Bypassed: reply.Overtook, Release: release}, nil
}

// lockInStore stands in for Lock on a stock daemon, with a file in the client's store. Such a lock has no slots, so a
// request with a group or a limit is granted at once.
func (c *Client) lockInStore(ctx context.Context, request LockRequest, claim cas.Claim) (*Lock, error) {
	if request.Group != "" || request.Limit > 0 {
		return &Lock{Release: func() {}}, nil
	}
	release, bypassed, err := c.store.Hold(ctx, c.hostName+" "+request.Name, claim)
	if err != nil {
		return nil, err
	}
	return &Lock{Release: release, Bypassed: bypassed}, nil
}
