package jobnet

import (
	"net/netip"

	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

// stackLink makes a packet socket the network card of the gateway's TCP/IP stack. gVisor's own link for this,
// fdbased, would keep a thread in poll for every network.
type stackLink struct {
	*channel.Endpoint
	socket *packetSocket
}

func newStackLink(socket *packetSocket) *stackLink {
	endpoint := channel.New(0, mtu, "")
	// A veth device leaves checksums to hardware, and so sends packets without valid ones.
	endpoint.LinkEPCapabilities = stack.CapabilityRXChecksumOffload
	return &stackLink{Endpoint: endpoint, socket: socket}
}

// WritePackets sends packets straight to the socket, bypassing the queue of the embedded endpoint.
func (l *stackLink) WritePackets(packets stack.PacketBufferList) (int, tcpip.Error) {
	for _, packet := range packets.AsSlice() {
		to := header.IPv4(packet.NetworkHeader().Slice()).DestinationAddress()
		l.socket.send(addressOf(to), packet.AsSlices())
	}
	return packets.Len(), nil
}

// deliver passes a member's packet to the stack.
func (l *stackLink) deliver(packet []byte) {
	if !isAcceptable(packet) {
		return
	}
	copied := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(packet)})
	defer copied.DecRef()
	l.InjectInbound(header.IPv4ProtocolNumber, copied)
}

// isAcceptable reports whether the stack may see a packet. The stack treats every address as its own, so it would
// answer even packets that must be ignored.
func isAcceptable(packet header.IPv4) bool {
	if !packet.IsValid(len(packet)) {
		return false
	}
	from := addressOf(packet.SourceAddress())
	to := addressOf(packet.DestinationAddress())
	if !subnet.Contains(from) || from == Gateway {
		return false
	}
	switch packet.TransportProtocol() {
	case header.TCPProtocolNumber, header.UDPProtocolNumber:
		return to == Gateway || isOutside(to)
	case header.ICMPv4ProtocolNumber:
		// The stack would answer a ping in the name of any host, up or not.
		return to == Gateway
	default:
		return false
	}
}

func addressOf(address tcpip.Address) netip.Addr { return netip.AddrFrom4(address.As4()) }

// destination returns where a member wants a connection or a datagram to go.
func destination(id stack.TransportEndpointID) netip.AddrPort {
	return netip.AddrPortFrom(addressOf(id.LocalAddress), id.LocalPort)
}

// origin returns the member that a connection or a datagram comes from.
func origin(id stack.TransportEndpointID) netip.Addr { return addressOf(id.RemoteAddress) }
