package jobnet

import (
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
)

var forbidden = []string{
	"127.0.0.1", "127.8.9.10", "0.0.0.0", "0.1.2.3", "224.0.0.1", "255.255.255.255", "10.251.213.3", "10.251.213.255",
}

func TestForbiddenDestinations(t *testing.T) {
	for _, address := range forbidden {
		for _, over := range []transport{overTCP, overUDP} {
			to := netip.AddrPortFrom(netip.MustParseAddr(address), 80)
			if _, allowed := (Policy{Outbound: true, HostLoopback: true}).route(over, to); allowed {
				t.Errorf("%s %s is allowed", over, to)
			}
		}
	}
}

func TestHostLoopback(t *testing.T) {
	tcp := host.serveTCP(t, anyPort(localhost), sendText("hello"))
	udp := serveUDP(t, anyPort(localhost), echo)

	closed := steps(newNetwork(t, outbound))
	closed.expectError(t, overTCP, viaGateway(tcp), unix.ECONNREFUSED)
	closed.expectError(t, overUDP, viaGateway(udp), unix.ECONNREFUSED)

	open := steps(newNetwork(t, Policy{Outbound: true, HostLoopback: true}))
	open.expect(t, overTCP, viaGateway(tcp), "hello")
	open.expect(t, overUDP, viaGateway(udp), "hello")
	open.expectError(t, overTCP, tcp, unix.ECONNREFUSED)
}

func TestHostPorts(t *testing.T) {
	proxy := host.serveTCP(t, netip.MustParseAddrPort("127.0.0.2:3128"), sendText("proxy"))
	other := host.serveTCP(t, anyPort(proxy.Addr()), sendText("other"))
	serveUDP(t, proxy, echo)
	from := steps(newNetwork(t, Policy{Outbound: true, HostPorts: []netip.AddrPort{proxy}}))
	from.expect(t, overTCP, viaGateway(proxy), "proxy")
	from.expectError(t, overTCP, viaGateway(other), unix.ECONNREFUSED)
	from.expectError(t, overUDP, viaGateway(proxy), unix.ECONNREFUSED)
}

func TestWithoutOutbound(t *testing.T) {
	server := host.serveTCP(t, anyPort(outside), sendText("hello"))
	for _, services := range [][]string{nil, {"db"}} {
		n := newNetwork(t, Policy{HostLoopback: true}, services...)
		steps(n).expectError(t, overTCP, server, unix.ENETUNREACH)
		if _, err := steps(n).dial(overUDP, netip.AddrPortFrom(Gateway, dnsPort)); err == nil {
			t.Error("there is a route to the gateway")
		}
		for _, name := range n.names {
			member := netns(n.Namespace(name)).serveTCP(t, anyPort(n.Address(name)), sendText("member"))
			steps(n).expect(t, overTCP, member, "member")
		}
	}
}

// A step with CAP_NET_RAW can send what its routes would never send.
func TestPacketsThatBypassRouting(t *testing.T) {
	heard := make(chan string, len(forbidden)+1)
	server := serveUDP(t, anyPort(netip.IPv4Unspecified()), func(datagram []byte) []byte {
		heard <- string(datagram)
		return nil
	})
	n := newNetwork(t, outbound)
	var socket *packetSocket
	check(t, steps(n).do(func() (err error) {
		socket, err = openPacketSocket(memberIndex)
		return err
	}))
	defer socket.close()

	for _, address := range append(forbidden, outside.String()) {
		length := header.UDPMinimumSize + len(address)
		ip := make(header.IPv4, header.IPv4MinimumSize)
		udp := make(header.UDP, header.UDPMinimumSize)
		ip.Encode(&header.IPv4Fields{
			TotalLength: uint16(len(ip) + length),
			TTL:         64,
			Protocol:    uint8(header.UDPProtocolNumber),
			SrcAddr:     tcpip.AddrFrom4(n.Address("").As4()),
			DstAddr:     tcpip.AddrFrom4(netip.MustParseAddr(address).As4()),
		})
		ip.SetChecksum(^ip.CalculateChecksum())
		udp.Encode(&header.UDPFields{SrcPort: 4000, DstPort: server.Port(), Length: uint16(length)})
		socket.send(Gateway, [][]byte{ip[:10]})
		socket.send(Gateway, [][]byte{ip, udp, []byte(address)})
	}
	// The packet to the outside address is sent last, and shows that an allowed packet of this kind gets through.
	if got := <-heard; got != outside.String() {
		t.Errorf("a packet for %s got through", got)
	}
}
