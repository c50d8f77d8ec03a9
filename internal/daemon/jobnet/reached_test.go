package jobnet

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/ingot-ci/ingot/job"
)

func expectReached(t *testing.T, n *Network, bySteps, byServices []job.Host) {
	t.Helper()
	got := n.Reached()
	if !slices.Equal(got.BySteps, bySteps) || !slices.Equal(got.ByServices, byServices) {
		t.Errorf("got %+v, want %v by steps and %v by services", got, bySteps, byServices)
	}
}

func hosts(names ...job.Host) []job.Host { return names }

// answerFor answers a DNS query. It has an address for a name that begins with "known", fails for a name that
// contains "broken", and says that no other name exists.
func answerFor(query []byte) []byte {
	var message dnsmessage.Message
	_ = message.Unpack(query)
	message.Response = true
	name := message.Questions[0].Name
	switch {
	case strings.HasPrefix(name.String(), "known"):
		header := dnsmessage.ResourceHeader{Name: name, Class: dnsmessage.ClassINET}
		message.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: outside.As4()}}}
	case strings.Contains(name.String(), "broken"):
		message.RCode = dnsmessage.RCodeServerFailure
	default:
		message.RCode = dnsmessage.RCodeNameError
	}
	answer, _ := message.Pack()
	return answer
}

func serveNames(t *testing.T) {
	t.Helper()
	setResolvConf(t, "search broken.test\nnameserver 127.0.0.53\n")
	at := netip.MustParseAddrPort("127.0.0.53:53")
	serveUDP(t, at, answerFor)
	host.serveTCP(t, at, func(conn *net.TCPConn) {
		readAnswers(bufio.NewReader(conn), func(query []byte) { _, _ = conn.Write(withLength(answerFor(query))) })
	})
}

func withLength(message []byte) []byte {
	return append(binary.BigEndian.AppendUint16(nil, uint16(len(message))), message...)
}

func (ns netns) lookUp(t *testing.T, over transport, name string) {
	t.Helper()
	question := dnsmessage.Question{
		Name:  dnsmessage.MustNewName(name + "."),
		Type:  dnsmessage.TypeA,
		Class: dnsmessage.ClassINET,
	}
	query, err := (&dnsmessage.Message{Questions: []dnsmessage.Question{question}}).Pack()
	check(t, err)
	if over == overTCP {
		query = withLength(query)
	}
	_, err = exchange(ns.connect(t, over, netip.AddrPortFrom(Gateway, dnsPort)), query)
	check(t, err)
}

func TestConnectionsAreReportedOnce(t *testing.T) {
	n := newNetwork(t, Policy{Outbound: true, HostLoopback: true}, "db")
	service := netns(n.Namespace("db")).serveTCP(t, anyPort(n.Address("db")), sendText("db"))
	steps(n).expect(t, overTCP, service, "db")
	expectReached(t, n, nil, nil)

	steps(n).expect(t, overTCP, host.serveTCP(t, anyPort(outside), sendText("far")), "far")
	steps(n).expect(t, overTCP, viaGateway(host.serveTCP(t, anyPort(localhost), sendText("near"))), "near")
	expectReached(t, n, hosts("192.0.2.1", "host.ingot.internal"), nil)
	expectReached(t, n, nil, nil)
}

func TestFailedAttemptsAndLoneDatagramsCount(t *testing.T) {
	n := newNetwork(t, outbound)
	closedPort := netip.AddrPortFrom(outside, 9)
	if _, err := steps(n).dial(overTCP, closedPort); err == nil {
		t.Fatal("the port is open")
	}
	expectReached(t, n, hosts("192.0.2.1"), nil)

	_, err := steps(n).connect(t, overUDP, closedPort).Write([]byte("deployed"))
	check(t, err)
	expectReached(t, n, hosts("192.0.2.1"), nil)
}

func TestOpenConnectionOfAServiceIsInEveryReport(t *testing.T) {
	n := newNetwork(t, outbound, "relay")
	conn := netns(n.Namespace("relay")).connect(t, overTCP, host.serveTCP(t, anyPort(outside), drain))
	expectReached(t, n, nil, hosts("192.0.2.1"))
	expectReached(t, n, nil, hosts("192.0.2.1"))
	check(t, conn.Close())
	eventually(t, func() error {
		if got := n.Reached(); got.ByServices != nil {
			return fmt.Errorf("after its end, it is still in %+v", got)
		}
		return nil
	})
}

func TestHostsAreKnownByName(t *testing.T) {
	serveNames(t)
	server := host.serveTCP(t, anyPort(outside), sendText("hello"))
	n := newNetwork(t, outbound)
	// Both names have one address, as behind a content delivery network.
	for over, name := range map[transport]job.Host{overUDP: "known-a.test", overTCP: "known-b.test"} {
		steps(n).lookUp(t, over, string(name))
		expectReached(t, n, hosts(name), nil)
		steps(n).expect(t, overTCP, server, "hello")
		expectReached(t, n, hosts(name), nil)
	}
}

func TestWhichLookupsCount(t *testing.T) {
	serveNames(t)
	n := newNetwork(t, Policy{Outbound: true, Proxies: []Endpoint{{"known-proxy.test", 3128}}}, "db")
	for _, name := range []string{
		"absent.test", "broken", "db.broken.test", "known-proxy.test", "broken.in-addr.arpa",
	} {
		steps(n).lookUp(t, overUDP, name)
	}
	expectReached(t, n, nil, nil)
	steps(n).lookUp(t, overUDP, "hook.broken.test")
	expectReached(t, n, hosts("hook.broken.test"), nil)
}

func TestAFailedLookupInAPrivateDomainCounts(t *testing.T) {
	serveNames(t)
	n := newNetwork(t, outbound)
	for _, name := range []string{"broken.invalid", "broken.localhost", "broken.ip6.arpa", "broken.in-addr.arpa"} {
		steps(n).lookUp(t, overUDP, name)
	}
	expectReached(t, n, nil, nil)

	for _, name := range hosts("broken.svc.cluster.local", "broken.localdomain", "broken.home.arpa") {
		steps(n).lookUp(t, overUDP, string(name))
		expectReached(t, n, hosts(name), nil)
	}
}

var proxyRequests = []struct {
	name, sent string
	want       []job.Host
}{
	{"tunnel", "CONNECT a.test:443 HTTP/1.1\r\nHost: a.test:443\r\n\r\n\x16\x03\x01", hosts("a.test")},
	{
		"two requests",
		"POST http://a.test/ HTTP/1.1\r\nHost: a.test\r\nContent-Length: 3\r\n\r\nabc" +
			"GET http://b.test:81/ HTTP/1.1\r\nHost: b.test\r\n\r\n",
		hosts("a.test", "b.test"),
	},
	{"SOCKS with a name", "\x05\x01\x00" + "\x05\x01\x00\x03\x06a.test\x01\xbb", hosts("a.test")},
	{
		"SOCKS with a login", "\x05\x01\x02" + "\x01\x01u\x01p" + "\x05\x01\x00\x01\xc6\x33\x64\x07\x01\xbb",
		hosts("198.51.100.7"),
	},
	{"TLS", "\x16\x03\x01", hosts(job.UnknownHost)},
	{"a request for the proxy itself", "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n", hosts(job.UnknownHost)},
	{"a name with control characters", "\x05\x01\x00" + "\x05\x01\x00\x03\x02\x1b[\x01\xbb", hosts(job.UnknownHost)},
	{"nothing", "", nil},
}

func TestProxyStandsForTheHostsThatItIsAskedFor(t *testing.T) {
	requireIsolation(t)
	proxy := host.serveTCP(t, anyPort(outside), func(conn *net.TCPConn) { _, _ = io.Copy(conn, conn) })
	n := newNetwork(t, Policy{Outbound: true, Proxies: []Endpoint{{outside.String(), proxy.Port()}}})
	for _, c := range proxyRequests {
		t.Run(c.name, func(t *testing.T) {
			conn := steps(n).connect(t, overTCP, proxy)
			_, err := io.WriteString(conn, c.sent)
			check(t, err)
			check(t, conn.(*net.TCPConn).CloseWrite())
			if echoed, err := io.ReadAll(conn); string(echoed) != c.sent {
				t.Errorf("the proxy got %q, %v", echoed, err)
			}
			expectReached(t, n, c.want, nil)
		})
	}
}

func TestReportIsBounded(t *testing.T) {
	log := newReachLog(nil)
	for i := range 10 * maxHosts {
		log.track(memberAddress(0)).reach(fmt.Sprintf("%d.test", i))
	}
	if got := log.take().BySteps; len(got) != maxHosts+1 || !slices.Contains(got, job.UnknownHost) {
		t.Errorf("got %v", got)
	}
}

func FuzzProxyRequests(f *testing.F) {
	for _, c := range proxyRequests {
		f.Add(c.sent)
	}
	f.Fuzz(func(t *testing.T, sent string) {
		read := func(client io.Reader) string {
			var reached []string
			understood := readProxyRequests(bufio.NewReader(client),
				func(host string) { reached = append(reached, host) })
			return fmt.Sprintf("%q %t", reached, understood)
		}
		whole := read(strings.NewReader(sent))
		split := read(iotest.OneByteReader(strings.NewReader(sent)))
		if whole != split {
			t.Errorf("in one piece it gives %s, and byte by byte %s", whole, split)
		}
	})
}
