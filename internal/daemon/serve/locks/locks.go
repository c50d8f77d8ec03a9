// Package locks holds the named locks of the daemon's clients. A lock lasts as long as the call that asked for it, so
// a client that is killed leaves none behind. daemon.LockRequest explains how holders can share a lock.
package locks

import (
	"slices"
	"sync"
	"time"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

// Table holds all locks of a daemon. It is safe for concurrent use.
type Table struct {
	mu sync.Mutex
	// holders holds the holders of each lock, by the lock's name.
	holders map[string][]*holder
	// released is closed, and replaced, whenever any holder leaves.
	released chan struct{}
}

// NewTable returns a table in which no lock is held.
func NewTable() *Table {
	return &Table{holders: map[string][]*holder{}, released: make(chan struct{})}
}

// holder is a client that holds a lock, or is about to.
type holder struct {
	request       daemon.LockRequest
	slot          int
	lastHeartbeat time.Time
	// bypassed is true once another client may have the holder's slot, as the holder was suspended. The holder is
	// not told.
	bypassed bool
}

// isSuspended reports whether the holder's heartbeats have stopped. It is false for a client that has not described
// itself, as such a client sends no heartbeats.
func (h *holder) isSuspended() bool {
	return h.request.Holder.PID != 0 && time.Since(h.lastHeartbeat) > cas.MaxSilence
}

// Hold handles daemon.MethodLock. It waits for the lock, and holds it until the client hangs up.
func (t *Table) Hold(request daemon.LockRequest, call daemon.Call[daemon.LockReply]) error {
	client := &holder{request: request}
	grant, err := t.acquire(client, call)
	if err != nil {
		return err
	}
	defer t.release(client)
	if err := call.Send(grant); err != nil {
		return err
	}

	// Each input is a heartbeat.
	for {
		if _, err := call.NextInput(); err != nil {
			return nil //nolint:nilerr // Hanging up is how a client releases the lock.
		}
		t.mu.Lock()
		client.lastHeartbeat = time.Now()
		t.mu.Unlock()
	}
}

// acquire waits for the lock, and returns the reply that grants it. Meanwhile it tells the client whom it waits for,
// and again whenever that changes.
func (t *Table) acquire(client *holder, call daemon.Call[daemon.LockReply]) (daemon.LockReply, error) {
	var lastSent daemon.LockReply
	for {
		reply, released := t.tryAcquire(client)
		if !reply.Waiting {
			return reply, nil
		}
		if reply != lastSent {
			lastSent = reply
			if err := call.Send(reply); err != nil {
				return daemon.LockReply{}, err
			}
		}

		select {
		case <-released:
		case <-time.After(cas.Heartbeat):
			// A holder may have been suspended by now.
		case <-call.Context().Done():
			return daemon.LockReply{}, call.Context().Err()
		}
	}
}

// tryAcquire grants the lock if it can. Otherwise its reply names the holder to wait for, and the channel is closed
// at the next release.
func (t *Table) tryAcquire(client *holder) (reply daemon.LockReply, released <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	others := t.holders[client.request.Name]
	slot, blocker := findSlot(client.request, others)
	if blocker != nil && client.request.Optional {
		// The lock only saves work, which is no reason to wait for a client that may never go on.
		for _, other := range others {
			other.bypassed = other.bypassed || other.isSuspended()
		}
		slot, blocker = findSlot(client.request, others)
	}
	if blocker != nil {
		description := blocker.request.Holder
		description.Suspended = blocker.isSuspended()
		return daemon.LockReply{Waiting: true, Holder: description}, t.released
	}

	client.slot = slot
	client.lastHeartbeat = time.Now()
	t.holders[client.request.Name] = append(others, client)
	bypassed := slices.ContainsFunc(others, func(other *holder) bool { return other.bypassed })
	return daemon.LockReply{Slot: slot, Overtook: bypassed, WantsHeartbeats: true}, nil
}

// findSlot returns the first slot that a request may use, or else a holder that the request has to wait for.
func findSlot(request daemon.LockRequest, holders []*holder) (slot int, blocker *holder) {
	for slot := 0; ; slot++ {
		occupant := occupantOf(slot, holders)
		switch {
		case occupant == nil:
			return slot, nil
		case slot+1 < request.Limit:
			// The request may try the next slot.
		case occupant.request.Group == "" || request.Group == "":
			return 0, occupant
		case occupant.request.Group == request.Group:
			return slot, nil
		}
	}
}

// occupantOf returns the first holder in a slot that has not been bypassed, or nil.
func occupantOf(slot int, holders []*holder) *holder {
	for _, candidate := range holders {
		if candidate.slot == slot && !candidate.bypassed {
			return candidate
		}
	}
	return nil
}

func (t *Table) release(client *holder) {
	t.mu.Lock()
	defer t.mu.Unlock()
	name := client.request.Name
	t.holders[name] = slices.DeleteFunc(t.holders[name], func(other *holder) bool { return other == client })
	if len(t.holders[name]) == 0 {
		delete(t.holders, name)
	}
	close(t.released)
	t.released = make(chan struct{})
}
