package jobnet

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/moby/buildkit/util/resolvconf"
	"golang.org/x/net/dns/dnsmessage"
)

const (
	dnsPort = 53
	// maxQueries is how many queries of one job may wait for an answer.
	maxQueries = 1024
	// failoverTimeout is how long the gateway waits before it tries the host's next name server. It lets a third
	// server answer within a resolver's usual five seconds. A member knows only Gateway, and cannot move on by itself.
	failoverTimeout = 2 * time.Second
	// dnsIdleTimeout is short because resolvers take a new port for every lookup.
	dnsIdleTimeout = 15 * time.Second
)

func isDNS(to netip.AddrPort) bool { return to == netip.AddrPortFrom(Gateway, dnsPort) }

// hostResolvConf reads the host's resolv.conf. Like libc, it treats an unreadable file as empty.
func hostResolvConf() resolvconf.ResolvConf {
	settings, _ := resolvconf.Load("/etc/resolv.conf")
	return settings
}

// nameservers returns the host's name servers. It reads them anew each time, since a laptop changes networks while
// the daemon runs. If none is listed, the host itself is the name server, as it is for libc.
func nameservers() []netip.AddrPort {
	settings := hostResolvConf()
	var servers []netip.AddrPort
	for _, address := range settings.NameServers() {
		servers = append(servers, netip.AddrPortFrom(address, dnsPort))
	}
	if servers == nil {
		return []netip.AddrPort{netip.AddrPortFrom(localhost, dnsPort)}
	}
	return servers
}

// dialNameserver connects to the first name server that accepts a TCP connection.
func dialNameserver(ctx context.Context) (*net.TCPConn, error) {
	dialer := net.Dialer{Timeout: failoverTimeout}
	var lastErr error
	for _, server := range nameservers() {
		conn, err := dialer.DialTCP(ctx, string(overTCP), netip.AddrPort{}, server)
		if err == nil {
			return conn, nil
		}
		lastErr = err
	}
	return nil, lastErr
}

// relayQueries answers the DNS queries of one UDP flow. It does so in parallel, as libc asks for A and AAAA records
// from one port.
func (g *gateway) relayQueries(from netip.Addr, flow *udpFlow) {
	var pending sync.WaitGroup
	flow.receive(func(query []byte) {
		if !g.queries.tryAcquire() {
			return
		}
		pending.Go(func() {
			defer g.queries.release()
			lookup := g.beginLookup(from, query)
			answer := resolve(flow.ctx, query)
			g.endLookup(lookup, answer)
			if answer != nil {
				flow.reply(answer)
			}
		})
	})
	pending.Wait()
}

// resolve asks the host's name servers in turn, and returns the first final answer. It returns nil for a message
// that is not a query.
func resolve(ctx context.Context, query []byte) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	questions, err := parser.AllQuestions()
	if err != nil {
		return nil
	}

	servers := nameservers()
	for i, server := range servers {
		timeout := failoverTimeout
		if i == len(servers)-1 {
			timeout = dnsIdleTimeout
		}
		answer, err := queryServer(ctx, server, query, timeout)
		if err == nil && isFinalAnswer(answer) {
			return answer
		}
	}

	// No server has answered. An answer that reports the failure spares the member its own time-out.
	header.Response = true
	header.RecursionAvailable = true
	header.RCode = dnsmessage.RCodeServerFailure
	failure, _ := (&dnsmessage.Message{Header: header, Questions: questions}).Pack()
	return failure
}

func queryServer(ctx context.Context, server netip.AddrPort, query []byte, timeout time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := dialUDP(ctx, server)
	if err != nil {
		return nil, err
	}
	closeConn := sync.OnceFunc(func() { _ = conn.Close() })
	defer closeConn()
	stopWatching := context.AfterFunc(ctx, closeConn)
	defer stopWatching()
	if _, err := conn.Write(query); err != nil {
		return nil, err
	}
	return readDatagram(conn)
}

// isFinalAnswer reports whether libc would take the answer and ask no other server.
func isFinalAnswer(answer []byte) bool {
	header, err := new(dnsmessage.Parser).Start(answer)
	return err == nil && header.RCode != dnsmessage.RCodeServerFailure &&
		header.RCode != dnsmessage.RCodeRefused && header.RCode != dnsmessage.RCodeNotImplemented
}
