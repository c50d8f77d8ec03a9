package jobnet

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/ingot-ci/ingot/job"
)

// Policy says what the members of a network reach besides each other.
type Policy struct {
	// Outbound gives the network its gateway. Without it there is no DNS
	// either, and the other fields have no effect.
	Outbound bool
	// HostLoopback makes Gateway:PORT lead to the host's 127.0.0.1:PORT, for
	// TCP and UDP. Port 53 stays the DNS relay.
	HostLoopback bool
	// HostPorts are loopback TCP addresses, such as a local proxy's, that the
	// same port of Gateway leads to even without HostLoopback.
	HostPorts []netip.AddrPort
	// Proxies holds the job's proxies. A connection to a proxy counts as one to the hosts that the proxy is asked for.
	Proxies []Endpoint
	// Approve, unless it is nil, is called before a connection or a flow of datagrams can reach a host. The traffic
	// waits for the answer, and is refused if that is false. The context ends when the network closes.
	Approve func(context.Context, job.Host) bool
}

// Endpoint is a TCP port of a host. The host has the name or address by which the members know it.
type Endpoint struct {
	Host string
	Port uint16
}

// transport is a protocol, named as package net names it.
type transport string

const (
	overTCP transport = "tcp"
	overUDP transport = "udp"
)

var localhost = netip.AddrFrom4([4]byte{127, 0, 0, 1})

func (p Policy) check() error {
	for _, port := range p.HostPorts {
		if !port.Addr().IsLoopback() || port.Port() == 0 {
			return fmt.Errorf("host port %s is not a port on a loopback address", port)
		}
	}
	return nil
}

// route returns the address that the host dials for a member's connection or datagram, and whether the policy
// allows it. Members can forge packets, so route does not rely on their own routing to have stopped anything.
func (p Policy) route(over transport, to netip.AddrPort) (netip.AddrPort, bool) {
	if to.Addr() != Gateway {
		return to, isOutside(to.Addr())
	}
	if over == overTCP {
		for _, port := range p.HostPorts {
			if port.Port() == to.Port() {
				return port, true
			}
		}
	}
	return netip.AddrPortFrom(localhost, to.Port()), p.HostLoopback
}

// isOutside reports whether an address is that of a single host outside the network, other than the host's
// loopback.
func isOutside(address netip.Addr) bool {
	// Linux takes 0.0.0.0 for the host itself.
	if !address.Is4() || address.As4()[0] == 0 || subnet.Contains(address) {
		return false
	}
	return address.IsGlobalUnicast() || address.IsLinkLocalUnicast()
}
