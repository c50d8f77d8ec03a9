package jobnet

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"
)

// gateway ends the members' flows and repeats them from the host's namespace.
type gateway struct {
	policy Policy
	socket *packetSocket
	stack  *stack.Stack
	// services holds the names of the members other than the steps.
	services []string
	outside  *outsideLog

	connections quota
	queries     quota
	udpFlows    flowTable

	// ctx ends every flow when the gateway closes.
	ctx    context.Context
	cancel context.CancelFunc
	// admission orders the start of a task against the wait for all of them.
	admission sync.Mutex
	tasks     sync.WaitGroup
}

// startGateway owns the socket, even if it fails.
func startGateway(policy Policy, services []string, socket *packetSocket) (*gateway, error) {
	policy.HostPorts = slices.Clone(policy.HostPorts)
	g := &gateway{
		policy:   policy,
		socket:   socket,
		services: services,
		outside:  newOutsideLog(policy.Proxies),
		stack: stack.New(stack.Options{
			NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol},
			TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol},
		}),
		connections: make(quota, maxConnections),
		queries:     make(quota, maxQueries),
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	link := newStackLink(socket)
	if err := g.configure(link); err != nil {
		g.close()
		return nil, fmt.Errorf("starting the gateway: %s", err)
	}
	g.spawn(func() { socket.receive(link.deliver) })
	return g, nil
}

func (g *gateway) configure(link *stackLink) tcpip.Error {
	// A window that overflows the packet socket only buys retransmissions.
	window := max(min(g.socket.capacity/2, tcp.DefaultReceiveBufferSize), 4*mtu)
	for _, option := range []tcpip.SettableTransportProtocolOption{
		&tcpip.TCPReceiveBufferSizeRangeOption{Min: tcp.MinBufferSize, Default: window, Max: window},
		new(tcpip.TCPSACKEnabled(true)),
		// Without a listener, the stack ignores a SYN that reuses the ports of
		// a connection in TIME-WAIT. This link has no stray segments to outwait.
		new(tcpip.TCPTimeWaitTimeoutOption(0)),
	} {
		if err := g.stack.SetTransportProtocolOption(tcp.ProtocolNumber, option); err != nil {
			return err
		}
	}
	g.stack.SetTransportProtocolHandler(tcp.ProtocolNumber,
		tcp.NewForwarder(g.stack, window, maxConnections, g.acceptTCP).HandlePacket)
	g.stack.SetTransportProtocolHandler(udp.ProtocolNumber, udp.NewForwarder(g.stack, g.acceptUDP).HandlePacket)

	const nic = 1
	if err := g.stack.CreateNIC(nic, link); err != nil {
		return err
	}
	g.stack.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: nic}})
	// The stack stands in for every host outside, in both directions.
	if err := g.stack.SetPromiscuousMode(nic, true); err != nil {
		return err
	}
	return g.stack.SetSpoofing(nic, true)
}

// spawn starts a task that close waits for, unless it is too late for that.
func (g *gateway) spawn(task func()) bool {
	g.admission.Lock()
	defer g.admission.Unlock()
	if g.ctx.Err() != nil {
		return false
	}
	g.tasks.Go(task)
	return true
}

func (g *gateway) close() {
	g.admission.Lock()
	g.cancel()
	g.admission.Unlock()
	g.socket.stopReceiving()

	finished := make(chan struct{})
	go func() {
		g.tasks.Wait()
		close(finished)
	}()
	// A handshake takes no context. Only an abort ends it, and one may begin
	// just after any single round of aborts.
	for waiting := true; waiting; {
		for _, endpoint := range g.stack.RegisteredEndpoints() {
			endpoint.Abort()
		}
		select {
		case <-finished:
			waiting = false
		case <-time.After(time.Millisecond):
		}
	}
	g.stack.Destroy()
	// The kernel takes some ten milliseconds over this, and nothing depends on it.
	go g.socket.close()
}

// quota bounds what one job takes of the descriptors and memory that all share.
type quota chan struct{}

func (q quota) take() bool {
	select {
	case q <- struct{}{}:
		return true
	default:
		return false
	}
}

func (q quota) release() { <-q }
