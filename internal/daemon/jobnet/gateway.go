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

// gateway is a network's router. It accepts the members' TCP connections and UDP flows in a stack of its own, and
// repeats each from the host's network namespace.
type gateway struct {
	policy Policy
	socket *packetSocket
	stack  *stack.Stack
	// insideNames holds the names whose lookup does not count as reaching the outside.
	insideNames map[string]bool
	reached     *reachLog

	connections quota
	queries     quota
	udpFlows    flowTable

	// ctx ends every connection and flow when the gateway closes.
	ctx    context.Context
	cancel context.CancelFunc
	// spawnMu keeps a task from starting once close has begun to wait for all of them.
	spawnMu sync.Mutex
	tasks   sync.WaitGroup
}

// startGateway starts a gateway on a packet socket. It takes ownership of the socket, even if it fails.
func startGateway(policy Policy, insideNames map[string]bool, socket *packetSocket) (*gateway, error) {
	policy.HostPorts = slices.Clone(policy.HostPorts)
	g := &gateway{
		policy:      policy,
		socket:      socket,
		insideNames: insideNames,
		reached:     newReachLog(policy.Proxies),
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

// configure makes the stack accept all traffic on the link, and hand it to acceptTCP and acceptUDP.
func (g *gateway) configure(link *stackLink) tcpip.Error {
	// A TCP window that overflows the packet socket would only cause retransmissions.
	window := max(min(g.socket.capacity/2, tcp.DefaultReceiveBufferSize), 4*mtu)
	for _, option := range []tcpip.SettableTransportProtocolOption{
		&tcpip.TCPReceiveBufferSizeRangeOption{Min: tcp.MinBufferSize, Default: window, Max: window},
		new(tcpip.TCPSACKEnabled(true)),
		// Without a listener, the stack ignores a SYN that reuses the ports of
		// a connection in TIME-WAIT. No segment is delayed on this link, so that state is not needed.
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

// isApproved waits for the policy's decision on traffic to a host, given by its name or its address.
func (g *gateway) isApproved(name string) bool {
	return g.policy.Approve == nil || g.policy.Approve(g.ctx, g.reached.hostOf(name))
}

// spawn starts a task that close waits for. It returns false, and starts nothing, once the gateway is closing.
func (g *gateway) spawn(task func()) bool {
	g.spawnMu.Lock()
	defer g.spawnMu.Unlock()
	if g.ctx.Err() != nil {
		return false
	}
	g.tasks.Go(task)
	return true
}

// close resets all connections, and returns once all tasks have ended.
func (g *gateway) close() {
	g.spawnMu.Lock()
	g.cancel()
	g.spawnMu.Unlock()
	g.socket.stopReceiving()
	g.abortUntilTasksEnd()
	g.stack.Destroy()
	// The kernel takes about ten milliseconds to close a packet socket, and nothing depends on that.
	go g.socket.close()
}

// abortUntilTasksEnd aborts the stack's endpoints in rounds. A TCP handshake takes no context, so only an abort ends
// it, and a handshake may begin just after any one round.
func (g *gateway) abortUntilTasksEnd() {
	finished := make(chan struct{})
	go func() {
		g.tasks.Wait()
		close(finished)
	}()
	for {
		for _, endpoint := range g.stack.RegisteredEndpoints() {
			endpoint.Abort()
		}
		select {
		case <-finished:
			return
		case <-time.After(time.Millisecond):
		}
	}
}

// quota is a semaphore. It bounds how much one job takes of the descriptors and memory that all jobs share.
type quota chan struct{}

func (q quota) tryAcquire() bool {
	select {
	case q <- struct{}{}:
		return true
	default:
		return false
	}
}

func (q quota) release() { <-q }
