package jobnet

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	// mtu is large because the gateway pays by the packet. Beyond 32 KiB the
	// kernel may fail to find contiguous memory for one.
	mtu = 32000

	loopbackIndex = 1
	// memberIndex is above any index in the hub: the kernel may sit on a
	// carrier change for a second if both ends of a pair have the same one.
	memberIndex = 100
)

// wire makes the namespaces and their links, on a disposable thread. It returns
// the gateway's socket if outbound is set.
func (n *Network) wire(outbound bool) (*packetSocket, error) {
	for range n.names {
		member, err := enterNewNamespace()
		if err != nil {
			return nil, err
		}
		defer member.seal()
		n.members = append(n.members, member)
		welcomeUsers()
		if err := member.netlink.LinkSetUp(linkAt(loopbackIndex)); err != nil {
			return nil, fmt.Errorf("bringing up lo: %w", err)
		}
	}
	if !outbound && len(n.members) == 1 {
		// With nothing to link to, the steps still have their address.
		return nil, n.members[0].addAddress(linkAt(loopbackIndex), ipNet(memberAddress(0), 32))
	}

	var err error
	n.hub, err = enterNewNamespace()
	if err != nil {
		return nil, err
	}
	defer n.hub.seal()
	ports := make([]netlink.Link, len(n.members))
	for i, member := range n.members {
		// The device that the gateway listens on must have its hardware
		// address, and a bridge must not share one with a port.
		var portAddress net.HardwareAddr
		if len(ports) == 1 {
			portAddress = hardwareAddress(Gateway)
		}
		ports[i], err = member.plugInto(n.hub, "port"+strconv.Itoa(i), portAddress, memberAddress(i))
		if err != nil {
			return nil, err
		}
		if err := member.addRoutes(outbound); err != nil {
			return nil, fmt.Errorf("adding routes: %w", err)
		}
	}
	uplink := ports[0]
	if len(ports) > 1 {
		uplink, err = n.hub.bridge(ports)
		if err != nil {
			return nil, err
		}
	}
	if !outbound {
		return nil, nil
	}
	return openPacketSocket(uplink.Attrs().Index)
}

func linkAt(index int) netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: index}}
}

func (ns *namespace) addLink(link netlink.Link) error {
	err := ns.netlink.LinkAdd(link)
	if errors.Is(err, unix.EOPNOTSUPP) {
		return fmt.Errorf("the kernel lacks %[1]s devices (try `sudo modprobe %[1]s`): %[2]w", link.Type(), err)
	}
	if err != nil {
		return fmt.Errorf("adding a %s device: %w", link.Type(), err)
	}
	return nil
}

func (ns *namespace) addAddress(link netlink.Link, address *net.IPNet) error {
	if err := ns.netlink.AddrAdd(link, &netlink.Addr{IPNet: address}); err != nil {
		return fmt.Errorf("adding address %s: %w", address, err)
	}
	return nil
}

// plugInto gives a member its eth0 and returns the other end, in the hub.
func (ns *namespace) plugInto(
	hub *namespace,
	portName string,
	portAddress net.HardwareAddr,
	address netip.Addr,
) (netlink.Link, error) {
	eth := &netlink.Veth{
		LinkAttrs: netlink.LinkAttrs{
			Name:         "eth0",
			Index:        memberIndex,
			MTU:          mtu,
			HardwareAddr: hardwareAddress(address),
			TxQLen:       -1,
			// With one queue the kernel has none to take away again, for
			// which it would wait on every processor.
			NumTxQueues: 1,
			NumRxQueues: 1,
			// A batch sent with UDP_SEGMENT, as QUIC does, would otherwise
			// reach the gateway as one long datagram.
			GSOMaxSegs: 1,
		},
		PeerName:         portName,
		PeerHardwareAddr: portAddress,
		PeerNamespace:    netlink.NsFd(hub.fd),
		PeerTxQLen:       -1,
	}
	if err := ns.addLink(eth); err != nil {
		return nil, err
	}
	port, err := hub.netlink.LinkByName(portName)
	if err != nil {
		return nil, fmt.Errorf("finding %s: %w", portName, err)
	}
	// The end that comes up last can send at once; the first has to be told.
	if err := errors.Join(hub.netlink.LinkSetUp(port), ns.netlink.LinkSetUp(eth)); err != nil {
		return nil, fmt.Errorf("bringing up eth0: %w", err)
	}
	if err := ns.addAddress(eth, ipNet(address, subnet.Bits())); err != nil {
		return nil, err
	}
	return port, hub.awaitCarrier(port)
}

// awaitCarrier returns when the kernel has noticed that a link's peer is up.
// Until then it drops what the link sends, which costs TCP a second.
func (ns *namespace) awaitCarrier(link netlink.Link) error {
	const longest = 10 * time.Second
	for pause := 50 * time.Microsecond; pause < longest; pause *= 2 {
		now, err := ns.netlink.LinkByIndex(link.Attrs().Index)
		if err != nil {
			return fmt.Errorf("checking %s: %w", link.Attrs().Name, err)
		}
		if now.Attrs().OperState == netlink.OperUp {
			return nil
		}
		time.Sleep(pause)
	}
	return fmt.Errorf("%s did not come up", link.Attrs().Name)
}

func (ns *namespace) addRoutes(outbound bool) error {
	if !outbound {
		// A DNS lookup then fails at once, not after ARP gives up.
		return ns.netlink.RouteAdd(&netlink.Route{Dst: ipNet(Gateway, 32), Type: unix.RTN_UNREACHABLE})
	}
	return errors.Join(
		ns.netlink.NeighAdd(&netlink.Neigh{
			LinkIndex:    memberIndex,
			State:        netlink.NUD_PERMANENT,
			IP:           Gateway.AsSlice(),
			HardwareAddr: hardwareAddress(Gateway),
		}),
		ns.netlink.RouteAdd(&netlink.Route{LinkIndex: memberIndex, Gw: Gateway.AsSlice()}),
	)
}

// bridge joins ports that are up. The bridge comes up last, so that it finds
// them ready and forwards from the start.
func (ns *namespace) bridge(ports []netlink.Link) (netlink.Link, error) {
	bridge := &netlink.Bridge{
		LinkAttrs: netlink.LinkAttrs{Name: "bridge", MTU: mtu, HardwareAddr: hardwareAddress(Gateway), TxQLen: -1},
		// Snooping would send reports and run timers on an idle network.
		MulticastSnooping: new(false),
	}
	if err := ns.addLink(bridge); err != nil {
		return nil, err
	}
	for _, port := range ports {
		if err := ns.netlink.LinkSetMaster(port, bridge); err != nil {
			return nil, fmt.Errorf("adding %s to the bridge: %w", port.Attrs().Name, err)
		}
	}
	if err := ns.netlink.LinkSetUp(bridge); err != nil {
		return nil, fmt.Errorf("bringing up the bridge: %w", err)
	}
	return bridge, nil
}
