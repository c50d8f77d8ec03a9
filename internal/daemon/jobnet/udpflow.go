package jobnet

import (
	"bytes"
	"container/list"
	"context"
	"sync"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"
	"gvisor.dev/gvisor/pkg/waiter"
)

const (
	maxFlows = 1024
	// udpIdle is the least that RFC 4787 allows a NAT.
	udpIdle = 2 * time.Minute
)

// flow is the member's side of the datagrams between two UDP ports. UDP has no
// goodbye, so a flow ends when it is idle or has to make room.
type flow struct {
	ctx      context.Context
	end      context.CancelFunc
	endpoint tcpip.Endpoint
	events   waiter.Queue
	idle     time.Duration
	expiry   *time.Timer
	table    *flowTable
	place    *list.Element
}

// startFlow has a new goroutine serve the flow, until the flow's context ends.
func (g *gateway) startFlow(request *udp.ForwarderRequest, idle time.Duration, serve func(*flow)) bool {
	f := &flow{idle: idle, table: &g.udpFlows}
	var err tcpip.Error
	f.endpoint, err = request.CreateEndpoint(&f.events)
	if err != nil {
		return false
	}
	f.ctx, f.end = context.WithCancel(g.ctx)
	f.expiry = time.AfterFunc(idle, f.end)
	f.table.add(f)
	started := g.spawn(func() {
		defer f.close()
		serve(f)
	})
	if !started {
		f.close()
	}
	return started
}

// receive calls handle with each datagram from the member until the flow ends.
func (f *flow) receive(handle func(datagram []byte)) {
	entry, readable := waiter.NewChannelEntry(waiter.ReadableEvents)
	f.events.EventRegister(&entry)
	defer f.events.EventUnregister(&entry)
	// The next datagram then starts a new flow, while this one winds down.
	defer f.endpoint.Close()
	for f.ctx.Err() == nil {
		var datagram bytes.Buffer
		if _, err := f.endpoint.Read(&datagram, tcpip.ReadOptions{}); err == nil {
			f.touch()
			handle(datagram.Bytes())
			continue
		}
		select {
		case <-readable:
		case <-f.ctx.Done():
		}
	}
}

func (f *flow) reply(datagram []byte) {
	f.touch()
	_, _ = f.endpoint.Write(bytes.NewReader(datagram), tcpip.WriteOptions{})
}

func (f *flow) touch() {
	f.expiry.Reset(f.idle)
	f.table.touch(f)
}

func (f *flow) close() {
	f.end()
	f.expiry.Stop()
	f.endpoint.Close()
	f.table.remove(f)
}

// flowTable holds at most maxFlows, the most recently used first. Refusing new
// flows instead would let a burst of lookups stop DNS until they expire.
type flowTable struct {
	mu    sync.Mutex
	flows list.List
}

func (t *flowTable) add(f *flow) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.flows.Len() == maxFlows {
		t.flows.Remove(t.flows.Back()).(*flow).end()
	}
	f.place = t.flows.PushFront(f)
}

func (t *flowTable) touch(f *flow) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.flows.MoveToFront(f.place)
}

func (t *flowTable) remove(f *flow) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.flows.Remove(f.place)
}
