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
	maxConnections = 4096
	dialTimeout    = 30 * time.Second
	// lastWords is how long an end that is gone has for what it sent before.
	lastWords = 5 * time.Second
)

func (g *gateway) acceptTCP(request *tcp.ForwarderRequest) {
	if !g.spawn(func() { g.forwardTCP(request) }) {
		request.Complete(false)
	}
}

// forwardTCP dials before it answers the SYN, so that a member that waits for
// a port to open is not told so too early.
func (g *gateway) forwardTCP(request *tcp.ForwarderRequest) {
	from := origin(request.ID())
	to := destination(request.ID())
	contact := g.outside.open(from)
	defer contact.close()
	toProxy := g.outside.isProxy(to)
	if !toProxy && !isDNS(to) {
		contact.reach(to.Addr().String())
	}
	if !g.connections.take() {
		request.Complete(true)
		return
	}
	defer g.connections.release()
	outer, err := g.dialTCP(to)
	if err != nil {
		if toProxy {
			contact.reach(string(job.UnknownHost))
		}
		// Silence is passed on as silence; the member's next SYN dials again.
		failure, ok := errors.AsType[net.Error](err)
		request.Complete(!ok || !failure.Timeout())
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
	// A member's kernel forgets a half-closed connection without a word.
	_ = endpoint.SetSockOpt(new(tcpip.KeepaliveIdleOption(time.Minute)))
	endpoint.SocketOptions().SetKeepAlive(true)

	// A reset stays a reset, or a stream that was cut would look complete.
	reset := sync.OnceFunc(func() {
		_ = outer.SetLinger(0)
		_ = outer.Close()
		endpoint.Abort()
	})
	defer context.AfterFunc(g.ctx, reset)()
	inner := gonet.NewTCPConn(&events, endpoint)
	sent := newTap(inner, func(client *bufio.Reader) {
		// A pipeline may name a proxy of its own, so any connection may turn out to be to one.
		understood := readProxyRequests(client, contact.reach)
		if toProxy && !understood {
			contact.reach(string(job.UnknownHost))
		}
	})
	received := newTap(outer, func(server *bufio.Reader) {
		if isDNS(to) {
			// An answer repeats its question, and so can stand for the query.
			readAnswers(server, func(answer []byte) { g.endLookup(g.beginLookup(from, answer), answer) })
		}
	})
	var upload sync.WaitGroup
	upload.Go(func() {
		defer sent.stop()
		pump(outer, sent, reset)
	})
	pump(inner, received, reset)
	received.stop()
	upload.Wait()
}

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

type stream interface {
	net.Conn
	CloseWrite() error
}

// pump carries one direction of a connection, and its end.
func pump(to, from stream, reset func()) {
	// Most connections are small or idle, so the buffer grows only in use.
	buffer := make([]byte, 4<<10)
	for {
		n, err := from.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				// A server may answer an upload and hang up. The other pump
				// gets to deliver that answer, but not to wait for ever.
				_ = from.SetWriteDeadline(time.Now().Add(lastWords))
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
		case n == len(buffer) && n < 256<<10:
			buffer = make([]byte, 4*n)
		}
	}
}
