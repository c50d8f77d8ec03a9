package jobnet

import (
	"net"
	"net/netip"
)

// Gateway is the address of the router and the DNS server in every network.
var Gateway = netip.AddrFrom4([4]byte{10, 251, 213, 1})

// subnet holds the addresses of a network. A job cannot reach outside hosts in this range, so it is one that few
// sites use.
var subnet = netip.PrefixFrom(Gateway, 24).Masked()

// memberAddress returns the address of a network's i-th member. Member 0 is the job's steps.
func memberAddress(i int) netip.Addr {
	address := Gateway.As4()
	address[3] += byte(1 + i)
	return netip.AddrFrom4(address)
}

// hardwareAddress derives a MAC address from an IP address, so that the gateway needs no ARP.
func hardwareAddress(address netip.Addr) net.HardwareAddr {
	ip := address.As4()
	return net.HardwareAddr{0x02, 0x00, ip[0], ip[1], ip[2], ip[3]}
}

func ipNet(address netip.Addr, bits int) *net.IPNet {
	return &net.IPNet{IP: address.AsSlice(), Mask: net.CIDRMask(bits, address.BitLen())}
}
