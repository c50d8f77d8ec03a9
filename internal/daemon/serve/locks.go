package serve

import (
	"slices"
	"sync"
	"time"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

// locks holds the locks of all clients. One ends with its client's call, so a
// client that is killed leaves none behind.
type locks struct {
	mu sync.Mutex
	// holders holds those of each lock, by its name.
	holders map[string][]*lockHolder
	// changed is closed, and replaced, when a holder leaves.
	changed chan struct{}
}

type lockHolder struct {
	request  daemon.LockRequest
	lane     int
	lastBeat time.Time
	// overtaken is true once another job has got the lock in its place. It does not know of that.
	overtaken bool
}

// isSuspended is false for a client that has not described itself, as that sends no heartbeats.
func (h *lockHolder) isSuspended() bool {
	return h.request.Holder.PID != 0 && time.Since(h.lastBeat) > cas.MaxSilence
}

func (l *locks) hold(request daemon.LockRequest, call daemon.Call[daemon.LockReply]) error {
	own := &lockHolder{request: request}
	var told daemon.LockReply
	reply, changed := l.take(own)
	for reply.Waiting {
		if reply != told {
			told = reply
			if err := call.Send(reply); err != nil {
				return err
			}
		}
		select {
		case <-changed:
		case <-time.After(cas.Heartbeat):
		case <-call.Context().Done():
			return call.Context().Err()
		}
		reply, changed = l.take(own)
	}
	defer l.release(own)
	if err := call.Send(reply); err != nil {
		return err
	}
	for {
		if _, hungUp := call.NextInput(); hungUp != nil {
			return nil //nolint:nilerr // That is how a client releases the lock.
		}
		l.mu.Lock()
		own.lastBeat = time.Now()
		l.mu.Unlock()
	}
}

// take grants the lock, or else says who is in the way, and returns a channel to wait on.
func (l *locks) take(own *lockHolder) (daemon.LockReply, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.holders == nil {
		l.holders = map[string][]*lockHolder{}
		l.changed = make(chan struct{})
	}
	others := l.holders[own.request.Name]
	lane, obstacle := findLane(own.request, others)
	if obstacle != nil && own.request.Optional {
		for _, other := range others {
			other.overtaken = other.overtaken || other.isSuspended()
		}
		lane, obstacle = findLane(own.request, others)
	}
	if obstacle != nil {
		holder := obstacle.request.Holder
		holder.Suspended = obstacle.isSuspended()
		return daemon.LockReply{Waiting: true, Holder: holder}, l.changed
	}
	own.lane = lane
	own.lastBeat = time.Now()
	l.holders[own.request.Name] = append(others, own)
	overtook := slices.ContainsFunc(others, func(other *lockHolder) bool { return other.overtaken })
	return daemon.LockReply{Lane: lane, Overtook: overtook, WantsHeartbeats: true}, nil
}

// findLane returns the first lane that a request may use, or else a holder that it has to wait for.
func findLane(request daemon.LockRequest, holders []*lockHolder) (lane int, obstacle *lockHolder) {
	for lane = 0; ; lane++ {
		i := slices.IndexFunc(holders, func(h *lockHolder) bool { return h.lane == lane && !h.overtaken })
		switch {
		case i < 0:
			return lane, nil
		case lane+1 < request.Limit:
			continue
		case holders[i].request.Group == "" || request.Group == "":
			return 0, holders[i]
		case holders[i].request.Group == request.Group:
			return lane, nil
		}
	}
}

func (l *locks) release(own *lockHolder) {
	l.mu.Lock()
	defer l.mu.Unlock()
	name := own.request.Name
	l.holders[name] = slices.DeleteFunc(l.holders[name], func(h *lockHolder) bool { return h == own })
	if len(l.holders[name]) == 0 {
		delete(l.holders, name)
	}
	close(l.changed)
	l.changed = make(chan struct{})
}
