package jobnet

import (
	"net/netip"

	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

// stackLink makes a packet socket the stack's network card. gVisor's own,
// fdbased, would hold a thread in poll for every network.
type stackLink struct {
	*channel.Endpoint
	socket *packetSocket
}

func newStackLink(socket *packetSocket) *stackLink {
	endpoint := channel.New(0, mtu, "")
	// A veth leaves checksums to hardware that is not there.
	endpoint.LinkEPCapabilities = stack.CapabilityRXChecksumOffload
	return &stackLink{Endpoint: endpoint, socket: socket}
}

// WritePackets sends straight to the socket, past the embedded queue.
func (l *stackLink) WritePackets(packets stack.PacketBufferList) (int, tcpip.Error) {
	for _, packet := range packets.AsSlice() {
		to := header.IPv4(packet.NetworkHeader().Slice()).DestinationAddress()
		l.socket.send(addressOf(to), packet.AsSlices())
	}
	return packets.Len(), nil
}

func (l *stackLink) deliver(packet []byte) {
	if !admissible(packet) {
		return
	}
	copied := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(packet)})
	defer copied.DecRef()
	l.InjectInbound(header.IPv4ProtocolNumber, copied)
}

// admissible keeps from the stack, which takes every address for its own, the
// packets that it should not even answer.
func admissible(packet header.IPv4) bool {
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

// destination is where a member wants a flow to go.
func destination(id stack.TransportEndpointID) netip.AddrPort {
	return netip.AddrPortFrom(addressOf(id.LocalAddress), id.LocalPort)
}

// origin is the member that a flow comes from.
func origin(id stack.TransportEndpointID) netip.Addr { return addressOf(id.RemoteAddress) }
