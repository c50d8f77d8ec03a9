package jobnet

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"
)

// datagramBuffers lends a buffer for one read, so that a flow that waits holds none.
var datagramBuffers = sync.Pool{New: func() any { return new([maxPacketSize]byte) }}

// acceptUDP handles the first datagram of a flow. It runs in the packet loop, and must not block. If it returns
// false, the stack answers "port unreachable".
func (g *gateway) acceptUDP(request *udp.ForwarderRequest) bool {
	to := destination(request.ID())
	from := origin(request.ID())
	if isDNS(to) {
		return g.startFlow(request, dnsIdleTimeout, func(flow *udpFlow) { g.relayQueries(from, flow) })
	}

	// A flow outlasts its last use by minutes, so the log records each datagram and not the flow.
	recordDatagram := func() {
		datagram := g.reached.track(from)
		defer datagram.close()
		datagram.reach(to.Addr().String())
	}
	recordDatagram()

	target, allowed := g.policy.route(overUDP, to)
	if !allowed {
		return false
	}
	outer, err := dialUDP(g.ctx, target)
	if err != nil {
		return false
	}
	started := g.startFlow(request, udpIdleTimeout, func(flow *udpFlow) {
		if !g.isApproved(to.Addr().String()) {
			_ = outer.Close()
			return
		}
		forwardUDP(flow, outer, recordDatagram)
	})
	if !started {
		_ = outer.Close()
	}
	return started
}

// dialUDP returns a socket of the host that cannot broadcast.
func dialUDP(ctx context.Context, to netip.AddrPort) (*net.UDPConn, error) {
	// Go allows broadcasts by default, and only the kernel knows the broadcast addresses of the host's networks.
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		var err error
		controlErr := raw.Control(func(fd uintptr) {
			err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_BROADCAST, 0)
		})
		return errors.Join(controlErr, err)
	}}
	return dialer.DialUDP(ctx, string(overUDP), netip.AddrPort{}, to)
}

// forwardUDP copies datagrams between a flow and the host's socket until the flow ends. It calls recordDatagram
// before it sends each of the member's datagrams but the first, which acceptUDP has recorded.
func forwardUDP(flow *udpFlow, outer *net.UDPConn, recordDatagram func()) {
	// Closing the socket also ends a write that waits for room.
	context.AfterFunc(flow.ctx, func() { _ = outer.Close() })
	var replies sync.WaitGroup
	replies.Go(func() {
		for flow.ctx.Err() == nil {
			// An error is the ICMP answer to some earlier datagram, and does not end the flow.
			if reply, err := readDatagram(outer); err == nil {
				flow.reply(reply)
			}
		}
	})

	isFirst := true
	flow.receive(func(datagram []byte) {
		if !isFirst {
			recordDatagram()
		}
		isFirst = false
		// The ICMP answer to an earlier datagram can also fail a write, which then has sent nothing.
		if _, err := outer.Write(datagram); err != nil {
			_, _ = outer.Write(datagram)
		}
	})
	replies.Wait()
}

// readDatagram waits for one datagram, and takes a buffer only once there may be one to read.
func readDatagram(conn *net.UDPConn) (datagram []byte, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	waitErr := raw.Read(func(fd uintptr) bool {
		buffer := datagramBuffers.Get().(*[maxPacketSize]byte)
		defer datagramBuffers.Put(buffer)
		var n int
		n, err = unix.Read(int(fd), buffer[:])
		if err == nil {
			datagram = bytes.Clone(buffer[:n])
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	return datagram, errors.Join(waitErr, err)
}
