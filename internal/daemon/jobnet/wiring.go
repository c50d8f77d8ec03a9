package jobnet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	// mtu is large because most of the gateway's cost is per packet. Beyond 32 KiB, the kernel may fail to find
	// contiguous memory for a packet.
	mtu = 32000

	loopbackIndex = 1
	// memberIndex is the interface index of each member's eth0. It is above any index in the hub, because the kernel
	// may delay a change of carrier for a second if both ends of a veth pair have one index.
	memberIndex = 100
)

// createLinks creates the namespaces and the links between them. It must run on a disposable thread. It returns the
// gateway's socket, or nil unless outbound is true.
func (n *Network) createLinks(outbound bool) (*packetSocket, error) {
	for range n.names {
		member, err := enterNewNamespace()
		if err != nil {
			return nil, err
		}
		defer member.closeNetlink()
		n.members = append(n.members, member)
		allowUnprivilegedSockets()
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
	defer n.hub.closeNetlink()
	uplink, err := n.connectMembers(outbound)
	if err != nil || !outbound {
		return nil, err
	}
	return openPacketSocket(uplink.Attrs().Index)
}

// connectMembers links each member to the hub, and returns the hub's device on which the gateway can listen. That is
// a bridge if there are several members, and else the only member's port.
func (n *Network) connectMembers(outbound bool) (netlink.Link, error) {
	needsBridge := len(n.members) > 1
	// The device that the gateway listens on must have the gateway's MAC address, and a bridge must not share its
	// address with a port.
	var portAddress net.HardwareAddr
	if !needsBridge {
		portAddress = hardwareAddress(Gateway)
	}

	var ports []netlink.Link
	for i, member := range n.members {
		port, err := member.connectToHub(n.hub, "port"+strconv.Itoa(i), portAddress, memberAddress(i))
		if err != nil {
			return nil, err
		}
		if err := member.addRoutes(outbound); err != nil {
			return nil, fmt.Errorf("adding routes: %w", err)
		}
		ports = append(ports, port)
	}
	if !needsBridge {
		return ports[0], nil
	}
	return n.hub.bridge(ports)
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

// connectToHub gives a member its eth0, and returns the other end of that veth pair, which is a port in the hub.
func (ns *namespace) connectToHub(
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
			// By default the kernel makes more queues and then removes them, for which it waits on every processor.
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

	// The end that comes up last can send at once. The first has to wait until the kernel notices its carrier.
	if err := hub.netlink.LinkSetUp(port); err != nil {
		return nil, fmt.Errorf("bringing up eth0: %w", err)
	}
	if err := ns.netlink.LinkSetUp(eth); err != nil {
		return nil, fmt.Errorf("bringing up eth0: %w", err)
	}
	if err := ns.addAddress(eth, ipNet(address, subnet.Bits())); err != nil {
		return nil, err
	}
	return port, hub.awaitCarrier(port)
}

// awaitCarrier returns when the kernel has noticed that a link's peer is up. Until then the kernel drops what the
// link sends, which costs a TCP connection a second.
func (ns *namespace) awaitCarrier(link netlink.Link) error {
	// With these numbers, the pauses add up to about 13 seconds.
	const maxTries = 19
	pauses := &backoff.ExponentialBackOff{
		InitialInterval: 50 * time.Microsecond,
		Multiplier:      2,
		MaxInterval:     10 * time.Second,
	}
	name := link.Attrs().Name
	checkCarrier := func() (struct{}, error) {
		current, err := ns.netlink.LinkByIndex(link.Attrs().Index)
		if err != nil {
			return struct{}{}, backoff.Permanent(fmt.Errorf("checking %s: %w", name, err))
		}
		if current.Attrs().OperState != netlink.OperUp {
			return struct{}{}, fmt.Errorf("%s did not come up", name)
		}
		return struct{}{}, nil
	}
	_, err := backoff.Retry(context.Background(), checkCarrier,
		backoff.WithBackOff(pauses), backoff.WithMaxTries(maxTries))
	return err
}

// addRoutes makes the gateway a member's default route or, unless outbound is true, makes it unreachable.
func (ns *namespace) addRoutes(outbound bool) error {
	if !outbound {
		// A DNS lookup then fails at once, and not only after ARP has given up.
		return ns.netlink.RouteAdd(&netlink.Route{Dst: ipNet(Gateway, 32), Type: unix.RTN_UNREACHABLE})
	}
	err := ns.netlink.NeighAdd(&netlink.Neigh{
		LinkIndex:    memberIndex,
		State:        netlink.NUD_PERMANENT,
		IP:           Gateway.AsSlice(),
		HardwareAddr: hardwareAddress(Gateway),
	})
	if err != nil {
		return err
	}
	return ns.netlink.RouteAdd(&netlink.Route{LinkIndex: memberIndex, Gw: Gateway.AsSlice()})
}

// bridge joins ports that are up, and returns the bridge. The bridge comes up last, so that it finds the ports
// ready and forwards from the start.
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
