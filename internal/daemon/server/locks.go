package server

import (
	"sync"

	"github.com/ingot-ci/ingot/internal/daemon"
)

// locks holds the locks of all clients. One ends with its client's call, so a
// client that is killed leaves none behind.
type locks struct {
	mu    sync.Mutex
	lanes map[laneID]*lane
	// changed is closed, and replaced, when a lane becomes free.
	changed chan struct{}
}

type laneID struct {
	name   string
	number int
}

type lane struct {
	// group is empty for a holder that is alone.
	group   string
	holders int
}

func (l *locks) hold(request daemon.LockRequest, call daemon.Call[daemon.LockReply]) error {
	id, wait := l.take(request)
	if wait != nil {
		if err := call.Send(daemon.LockReply{Waiting: true}); err != nil {
			return err
		}
	}
	for ; wait != nil; id, wait = l.take(request) {
		select {
		case <-wait:
		case <-call.Context().Done():
			return call.Context().Err()
		}
	}
	defer l.release(id)
	err := call.Send(daemon.LockReply{Lane: id.number})
	call.AwaitHangUp()
	return err
}

// take returns the lane that it took, or else a channel to wait on.
func (l *locks) take(request daemon.LockRequest) (laneID, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lanes == nil {
		l.lanes, l.changed = map[laneID]*lane{}, make(chan struct{})
	}
	for id := (laneID{name: request.Name}); ; id.number++ {
		switch held := l.lanes[id]; {
		case held == nil:
			l.lanes[id] = &lane{group: request.Group, holders: 1}
			return id, nil
		case id.number+1 < request.Limit:
		case held.group == "" || request.Group == "":
			return id, l.changed
		case held.group == request.Group:
			held.holders++
			return id, nil
		}
	}
}

func (l *locks) release(id laneID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lanes[id].holders--; l.lanes[id].holders == 0 {
		delete(l.lanes, id)
		close(l.changed)
		l.changed = make(chan struct{})
	}
}
