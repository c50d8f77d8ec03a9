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

// datagrams lends a buffer for one read, so that a waiting flow holds none.
var datagrams = sync.Pool{New: func() any { return new([1 << 16]byte) }}

// acceptUDP runs in the packet loop and must not block. The stack answers
// false with "port unreachable".
func (g *gateway) acceptUDP(request *udp.ForwarderRequest) bool {
	to := destination(request.ID())
	from := origin(request.ID())
	if isDNS(to) {
		return g.startFlow(request, dnsIdle, func(f *flow) { g.relayQueries(from, f) })
	}
	// A flow outlasts its use by minutes, so it is the datagrams that count.
	noteDatagram := func() {
		datagram := g.outside.open(from)
		defer datagram.close()
		datagram.reach(to.Addr().String())
	}
	noteDatagram()
	target, allowed := g.policy.route(overUDP, to)
	if !allowed {
		return false
	}
	outer, err := dialUDP(g.ctx, target)
	if err != nil {
		return false
	}
	if !g.startFlow(request, udpIdle, func(f *flow) { forwardUDP(f, outer, noteDatagram) }) {
		_ = outer.Close()
		return false
	}
	return true
}

func dialUDP(ctx context.Context, to netip.AddrPort) (*net.UDPConn, error) {
	// Go allows broadcasts, and only the kernel knows which addresses are such
	// on the host's networks.
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		var err error
		controlErr := raw.Control(func(fd uintptr) {
			err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_BROADCAST, 0)
		})
		return errors.Join(controlErr, err)
	}}
	return dialer.DialUDP(ctx, string(overUDP), netip.AddrPort{}, to)
}

// forwardUDP calls note before each datagram after the first, which began the flow.
func forwardUDP(f *flow, outer *net.UDPConn, note func()) {
	// Closing also ends a write that waits for room.
	context.AfterFunc(f.ctx, func() { _ = outer.Close() })
	var replies sync.WaitGroup
	replies.Go(func() {
		for f.ctx.Err() == nil {
			// An error is some earlier datagram's ICMP answer, and passes.
			if reply, err := readDatagram(outer); err == nil {
				f.reply(reply)
			}
		}
	})
	isFirst := true
	f.receive(func(datagram []byte) {
		if !isFirst {
			note()
		}
		isFirst = false
		// That error can surface here too, in place of the sending.
		if _, err := outer.Write(datagram); err != nil {
			_, _ = outer.Write(datagram)
		}
	})
	replies.Wait()
}

func readDatagram(conn *net.UDPConn) (datagram []byte, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	waitErr := raw.Read(func(fd uintptr) bool {
		buffer := datagrams.Get().(*[1 << 16]byte)
		defer datagrams.Put(buffer)
		var n int
		n, err = unix.Read(int(fd), buffer[:])
		if err == nil {
			datagram = bytes.Clone(buffer[:n])
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	return datagram, errors.Join(waitErr, err)
}
