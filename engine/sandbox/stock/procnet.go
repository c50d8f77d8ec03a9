package stock

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// stayedInside reports whether a step has connected to nothing outside its job. It is false in case of doubt.
//
// The report comes from the step's prologue. With watchNeighbours it is "alone" if the step's only neighbours were its
// services. With watchCounters it is one sample from before the step and two from after it, each followed by "end".
func stayedInside(report string) bool {
	if strings.TrimSpace(report) == "alone" {
		return true
	}
	samples := strings.Split(report, "end\n")
	before, known := bytesSentOut(samples[0])
	if !known {
		return false
	}
	// A socket that closes while a sample is read spoils its sum, so one matching sample is enough.
	return slices.ContainsFunc(samples[1:], func(sample string) bool {
		after, known := bytesSentOut(sample)
		return known && after == before
	})
}

// bytesSentOut returns how many bytes of IPv4 a namespace has sent other than over its loopback. The counter of the
// outer interface would not do, as ARP and IPv6 send packets by themselves.
//
// The sample is /proc/net/netstat, /proc/net/dev and, if the kernel has IPv6, /proc/net/dev_snmp6/lo.
func bytesSentOut(sample string) (sent int64, known bool) {
	// In /proc/net/dev, the bytes sent follow the interface's name and eight figures of what it has received.
	const sentColumn = 9
	// In /proc/net/netstat, a line of names comes before each line of figures.
	var names []string
	var allIPv4, loopback string
	loopbackIPv6 := "0"
	for line := range strings.Lines(sample) {
		fields := strings.Fields(strings.Replace(line, ":", " ", 1))
		switch {
		case len(fields) < 2:
		case fields[0] == "IpExt" && names == nil:
			names = fields
		case fields[0] == "IpExt" && len(fields) == len(names) && slices.Contains(names, "OutOctets"):
			allIPv4 = fields[slices.Index(names, "OutOctets")]
		case fields[0] == "lo" && len(fields) > sentColumn:
			loopback = fields[sentColumn]
		case fields[0] == "Ip6InOctets":
			loopbackIPv6 = fields[1]
		}
	}

	allIPv4Bytes, allErr := strconv.ParseInt(allIPv4, 10, 64)
	loopbackBytes, loopbackErr := strconv.ParseInt(loopback, 10, 64)
	loopbackIPv6Bytes, ipv6Err := strconv.ParseInt(loopbackIPv6, 10, 64)
	if allErr != nil || loopbackErr != nil || ipv6Err != nil {
		return 0, false
	}
	loopbackIPv4Bytes := loopbackBytes - loopbackIPv6Bytes
	return allIPv4Bytes - loopbackIPv4Bytes, true
}

// mayKnowRouter reports whether a namespace has a router among its neighbours. It is true in case of doubt.
//
// The tables are the lines of /proc/net/route and /proc/net/arp, each after the name of its table, and then "end".
func mayKnowRouter(tables string) bool {
	const routerColumn, neighbourColumn = 3, 1
	var routers []string
	for line := range strings.Lines(tables) {
		fields := strings.Fields(line)
		switch {
		case len(fields) == 1 && fields[0] == "end":
			return len(routers) == 0
		case len(fields) <= routerColumn:
		case fields[0] == "route":
			routers = append(routers, routerAddresses(fields[routerColumn])...)
		case fields[0] == "arp" && slices.Contains(routers, fields[neighbourColumn]):
			return true
		}
	}
	return true
}

// routerAddresses reads the router of a route, if it has one. The kernel prints the address as a number in its own byte
// order, which is not known here, so there are two addresses that it may mean.
func routerAddresses(hex string) []string {
	number, err := strconv.ParseUint(hex, 16, 32)
	if err != nil || number == 0 {
		return nil
	}
	var little, big [4]byte
	binary.LittleEndian.PutUint32(little[:], uint32(number))
	binary.BigEndian.PutUint32(big[:], uint32(number))
	return []string{netip.AddrFrom4(little).String(), netip.AddrFrom4(big).String()}
}
