package jobnet

import (
	"context"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

const (
	dnsPort    = 53
	maxQueries = 1024
	// failover lets a third nameserver answer within a resolver's usual five
	// seconds. A member knows only Gateway, so it cannot move on by itself.
	failover = 2 * time.Second
	// dnsIdle is short because resolvers take a new port for every lookup.
	dnsIdle = 15 * time.Second
)

func isDNS(to netip.AddrPort) bool { return to == netip.AddrPortFrom(Gateway, dnsPort) }

// resolvConf returns the values of a keyword in the host's resolv.conf. It reads
// the file each time, since a laptop changes networks while the daemon runs.
func resolvConf(keyword string) []string {
	text, _ := os.ReadFile("/etc/resolv.conf")
	var values []string
	for line := range strings.Lines(string(text)) {
		line, _, _ = strings.Cut(line, "#")
		if fields := strings.Fields(line); len(fields) >= 2 && fields[0] == keyword {
			values = append(values, fields[1:]...)
		}
	}
	return values
}

// nameservers returns the host's. As for libc, an empty list means the host itself.
func nameservers() []netip.AddrPort {
	var servers []netip.AddrPort
	for _, value := range resolvConf("nameserver") {
		if address, err := netip.ParseAddr(value); err == nil {
			servers = append(servers, netip.AddrPortFrom(address, dnsPort))
		}
	}
	if servers == nil {
		return []netip.AddrPort{netip.AddrPortFrom(localhost, dnsPort)}
	}
	return servers
}

// dialNameserver connects to the first nameserver that accepts.
func dialNameserver(ctx context.Context) (conn *net.TCPConn, err error) {
	dialer := net.Dialer{Timeout: failover}
	for _, server := range nameservers() {
		conn, err = dialer.DialTCP(ctx, string(overTCP), netip.AddrPort{}, server)
		if err == nil {
			break
		}
	}
	return conn, err
}

// relayQueries answers in parallel, as libc asks for A and AAAA on one port.
func (g *gateway) relayQueries(from netip.Addr, f *flow) {
	var pending sync.WaitGroup
	f.receive(func(query []byte) {
		if !g.queries.take() {
			return
		}
		pending.Go(func() {
			defer g.queries.release()
			lookup := g.beginLookup(from, query)
			answer := resolve(f.ctx, query)
			g.endLookup(lookup, answer)
			if answer != nil {
				f.reply(answer)
			}
		})
	})
	pending.Wait()
}

// resolve asks the nameservers in turn. It returns nil for what is no query.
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
		patience := failover
		if i == len(servers)-1 {
			patience = dnsIdle
		}
		if answer, err := ask(ctx, server, query, patience); err == nil && settles(answer) {
			return answer
		}
	}
	// Saying so spares the member its time-out.
	header.Response = true
	header.RecursionAvailable = true
	header.RCode = dnsmessage.RCodeServerFailure
	failure, _ := (&dnsmessage.Message{Header: header, Questions: questions}).Pack()
	return failure
}

func ask(ctx context.Context, server netip.AddrPort, query []byte, patience time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := dialUDP(ctx, server)
	if err != nil {
		return nil, err
	}
	hangUp := sync.OnceFunc(func() { _ = conn.Close() })
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	if _, err := conn.Write(query); err != nil {
		return nil, err
	}
	return readDatagram(conn)
}

// settles reports whether libc would take the answer and ask no other server.
func settles(answer []byte) bool {
	header, err := new(dnsmessage.Parser).Start(answer)
	return err == nil && header.RCode != dnsmessage.RCodeServerFailure &&
		header.RCode != dnsmessage.RCodeRefused && header.RCode != dnsmessage.RCodeNotImplemented
}
