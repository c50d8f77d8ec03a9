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
	// maxFlows is how many UDP flows one job may have.
	maxFlows = 1024
	// udpIdleTimeout is the shortest that RFC 4787 allows a NAT.
	udpIdleTimeout = 2 * time.Minute
)

// udpFlow is the member's side of the datagrams between two UDP ports. UDP does not signal its end, so a flow ends
// when it has been idle for too long, or has to make room for another.
type udpFlow struct {
	// ctx ends with the flow, and end ends it.
	ctx         context.Context
	end         context.CancelFunc
	endpoint    tcpip.Endpoint
	events      waiter.Queue
	idleTimeout time.Duration
	expiry      *time.Timer
	table       *flowTable
	// element is the flow's position in the table.
	element *list.Element
}

// startFlow accepts a flow, and calls serve on a new goroutine. serve must return once the flow's context has ended.
// startFlow reports whether the flow has started.
func (g *gateway) startFlow(request *udp.ForwarderRequest, idleTimeout time.Duration, serve func(*udpFlow)) bool {
	flow := &udpFlow{idleTimeout: idleTimeout, table: &g.udpFlows}
	endpoint, err := request.CreateEndpoint(&flow.events)
	if err != nil {
		return false
	}
	flow.endpoint = endpoint
	flow.ctx, flow.end = context.WithCancel(g.ctx)
	flow.expiry = time.AfterFunc(idleTimeout, flow.end)
	flow.table.add(flow)

	started := g.spawn(func() {
		defer flow.close()
		serve(flow)
	})
	if !started {
		flow.close()
	}
	return started
}

// receive calls handle with each datagram from the member until the flow ends.
func (f *udpFlow) receive(handle func(datagram []byte)) {
	entry, readable := waiter.NewChannelEntry(waiter.ReadableEvents)
	f.events.EventRegister(&entry)
	defer f.events.EventUnregister(&entry)
	// Once the endpoint is closed, the member's next datagram starts a new flow, even while this one winds down.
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

func (f *udpFlow) reply(datagram []byte) {
	f.touch()
	_, _ = f.endpoint.Write(bytes.NewReader(datagram), tcpip.WriteOptions{})
}

// touch records that the flow has just been used.
func (f *udpFlow) touch() {
	f.expiry.Reset(f.idleTimeout)
	f.table.touch(f)
}

func (f *udpFlow) close() {
	f.end()
	f.expiry.Stop()
	f.endpoint.Close()
	f.table.remove(f)
}

// flowTable holds at most maxFlows flows, the most recently used first. A new flow evicts the last. To refuse it
// instead would let a burst of lookups stop all DNS until their flows expire.
type flowTable struct {
	mu    sync.Mutex
	flows list.List
}

func (t *flowTable) add(flow *udpFlow) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.flows.Len() == maxFlows {
		oldest := t.flows.Remove(t.flows.Back()).(*udpFlow)
		oldest.end()
	}
	flow.element = t.flows.PushFront(flow)
}

func (t *flowTable) touch(flow *udpFlow) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.flows.MoveToFront(flow.element)
}

func (t *flowTable) remove(flow *udpFlow) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.flows.Remove(flow.element)
}
