package daemon

import (
	"context"
	"sync"

	"github.com/ingot-ci/ingot/internal/store/cas"
)

// LockRequest asks for a named lock. Without a Group, the holder is alone.
// With one, it shares a lane with its group, and other groups get other lanes.
type LockRequest struct {
	Name  string
	Group string
	// Limit lets that many holders be alone in lanes of their own.
	Limit int
	// Holder and Optional are those of the claim. Lock fills them in.
	Holder   cas.Holder
	Optional bool
}

// LockReply says that the request has to wait, or in which lane it is granted.
type LockReply struct {
	// Waiting comes again whenever there is news of the Holder.
	Waiting bool
	Holder  cas.Holder
	// Slot keeps its earlier name on the wire.
	Slot int `json:"Lane"`
	// Overtook is that of the Lock.
	Overtook bool
	// WantsHeartbeats asks for an empty Input at each heartbeat. Another daemon would take one for a hang-up.
	WantsHeartbeats bool
}

// Lock is held in the daemon until Release, or the end of its context.
type Lock struct {
	Lane int
	// Overtook is true where a suspended job still believes that it has the lock. Its step may be running.
	Overtook bool
	Release  func()
}

// Lock takes a lock.
func (c *Client) Lock(ctx context.Context, request LockRequest, claim cas.Claim) (*Lock, error) {
	if c.Stock {
		return c.lockInStore(ctx, request, claim)
	}
	request.Holder = claim.Holder
	request.Optional = claim.Optional
	call, err := MethodLock.open(ctx, c.link.conn, request)
	if err != nil {
		return nil, err
	}
	reply, err := call.next()
	for err == nil && reply.Waiting {
		claim.Tell(reply.Holder)
		reply, err = call.next()
	}
	if err != nil {
		call.cancel()
		return nil, err
	}
	stopBeating := func() {}
	if reply.WantsHeartbeats {
		stopBeating = sync.OnceFunc(claim.Beat(func() { _ = call.stream.SendMsg(&Input{}) }))
	}
	forget := context.AfterFunc(ctx, stopBeating)
	return &Lock{Lane: reply.Slot, Overtook: reply.Overtook, Release: func() {
		forget()
		stopBeating()
		call.hangUp()
	}}, nil
}

// lockInStore stands in for Lock on a stock daemon. It has no lanes.
func (c *Client) lockInStore(ctx context.Context, request LockRequest, claim cas.Claim) (*Lock, error) {
	if request.Group != "" || request.Limit > 0 {
		return &Lock{Release: func() {}}, nil
	}
	release, overtook, err := c.store.Hold(ctx, c.name+" "+request.Name, claim)
	return &Lock{Release: release, Overtook: overtook}, err
}
