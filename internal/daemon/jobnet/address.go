package jobnet

import (
	"net"
	"net/netip"
)

// Gateway is the router and the DNS server of every network.
var Gateway = netip.AddrFrom4([4]byte{10, 251, 213, 1})

// subnet hides the same addresses outside, so it is one that few sites use.
var subnet = netip.PrefixFrom(Gateway, 24).Masked()

func memberAddress(i int) netip.Addr {
	address := Gateway.As4()
	address[3] += byte(1 + i)
	return netip.AddrFrom4(address)
}

// hardwareAddress follows from the IP address, so the gateway needs no ARP.
func hardwareAddress(address netip.Addr) net.HardwareAddr {
	ip := address.As4()
	return net.HardwareAddr{0x02, 0x00, ip[0], ip[1], ip[2], ip[3]}
}

func ipNet(address netip.Addr, bits int) *net.IPNet {
	return &net.IPNet{IP: address.AsSlice(), Mask: net.CIDRMask(bits, address.BitLen())}
}
