package jobnet

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/ingot-ci/ingot/job"
)

const (
	// maxConnections is how many TCP connections to the outside one job may have.
	maxConnections = 4096
	dialTimeout    = 30 * time.Second
	// drainTimeout is how long the gateway goes on delivering what one end had sent before it went away.
	drainTimeout = 5 * time.Second
)

// acceptTCP handles a member's SYN.
func (g *gateway) acceptTCP(request *tcp.ForwarderRequest) {
	if !g.spawn(func() { g.forwardTCP(request) }) {
		request.Complete(false)
	}
}

// forwardTCP repeats a member's connection from the host, and returns when the connection has ended. It dials before
// it answers the SYN, so that a member that waits for a port to open is not told too early that it has.
func (g *gateway) forwardTCP(request *tcp.ForwarderRequest) {
	to := destination(request.ID())
	from := origin(request.ID())
	conn := &tcpConnection{from: from, to: to, toProxy: g.reached.isProxy(to), tracker: g.reached.track(from)}
	defer conn.tracker.close()
	if !conn.toProxy && !isDNS(to) {
		conn.tracker.reach(to.Addr().String())
		if !g.isApproved(to.Addr().String()) {
			request.Complete(true)
			return
		}
	}

	// The argument of Complete says whether the member gets a reset.
	if !g.connections.tryAcquire() {
		request.Complete(true)
		return
	}
	defer g.connections.release()
	outer, err := g.dialTCP(to)
	if err != nil {
		if conn.toProxy {
			conn.tracker.reach(string(job.UnknownHost))
		}
		// If the server is silent, so is the gateway, and the member's next SYN dials again.
		request.Complete(!isTimeout(err))
		return
	}
	defer outer.Close() //nolint:errcheck // A close reports nothing about delivery.

	var events waiter.Queue
	endpoint, failure := request.CreateEndpoint(&events)
	request.Complete(failure != nil)
	if failure != nil {
		_ = outer.SetLinger(0)
		return
	}
	defer endpoint.Close()
	// Keepalives find a half-closed connection that the member's kernel has forgotten without a reset.
	_ = endpoint.SetSockOpt(new(tcpip.KeepaliveIdleOption(time.Minute)))
	endpoint.SocketOptions().SetKeepAlive(true)

	// A reset of either side resets both, or a stream that was cut would look complete.
	conn.reset = sync.OnceFunc(func() {
		_ = outer.SetLinger(0)
		_ = outer.Close()
		endpoint.Abort()
	})
	stopWatching := context.AfterFunc(g.ctx, conn.reset)
	defer stopWatching()
	g.relay(conn, gonet.NewTCPConn(&events, endpoint), outer)
}

// tcpConnection is a member's connection through the gateway.
type tcpConnection struct {
	from netip.Addr
	to   netip.AddrPort
	// toProxy is true if the destination is one of the policy's proxies.
	toProxy bool
	tracker *tracker
	// reset aborts both the member's side and the host's.
	reset func()
}

// relay copies between the member's side of a connection, inner, and the host's side, outer, until both directions have
// ended. On the way it records the hosts that are named in requests to a proxy and in answers of a name server.
func (g *gateway) relay(conn *tcpConnection, inner, outer stream) {
	reach := func(name string) {
		conn.tracker.reach(name)
		if !g.isApproved(name) {
			conn.reset()
		}
	}
	sent := newTap(inner, func(client *bufio.Reader) {
		// A pipeline may name a proxy of its own, so any connection may turn out to lead to a proxy.
		understood := readProxyRequests(client, reach)
		if conn.toProxy && !understood {
			reach(string(job.UnknownHost))
		}
	})
	received := newTap(outer, func(server *bufio.Reader) {
		if !isDNS(conn.to) {
			return
		}
		readAnswers(server, func(answer []byte) {
			// An answer repeats its question, and so can stand for the query.
			lookup := g.beginLookup(conn.from, answer)
			g.endLookup(lookup, answer)
		})
	})

	var upload sync.WaitGroup
	upload.Go(func() {
		defer sent.stop()
		copyStream(outer, sent, conn.reset)
	})
	copyStream(inner, received, conn.reset)
	received.stop()
	upload.Wait()
}

func isTimeout(err error) bool {
	failure, isNetError := errors.AsType[net.Error](err)
	return isNetError && failure.Timeout()
}

// dialTCP connects from the host to where a member's connection leads, if the policy allows that.
func (g *gateway) dialTCP(to netip.AddrPort) (*net.TCPConn, error) {
	if isDNS(to) {
		return dialNameserver(g.ctx)
	}
	target, allowed := g.policy.route(overTCP, to)
	if !allowed {
		return nil, syscall.ECONNREFUSED
	}
	dialer := net.Dialer{Timeout: dialTimeout}
	return dialer.DialTCP(g.ctx, string(overTCP), netip.AddrPort{}, target)
}

// stream is a connection whose directions can end separately.
type stream interface {
	net.Conn
	CloseWrite() error
}

// copyStream copies one direction of a connection, and passes on its end. It calls reset if reading fails.
func copyStream(to, from stream, reset func()) {
	// Most connections are small or idle, so the buffer grows only in use.
	const smallestBuffer, largestBuffer = 4 << 10, 256 << 10
	buffer := make([]byte, smallestBuffer)
	for {
		n, err := from.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				// A server may answer an upload and hang up. The other direction gets some time to deliver that
				// answer, but must not wait for ever.
				_ = from.SetWriteDeadline(time.Now().Add(drainTimeout))
				return
			}
		}
		switch {
		case errors.Is(err, io.EOF):
			_ = to.CloseWrite()
			return
		case err != nil:
			reset()
			return
		case n == len(buffer) && n < largestBuffer:
			buffer = make([]byte, 4*n)
		}
	}
}
