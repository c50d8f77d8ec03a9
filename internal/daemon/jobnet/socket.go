package jobnet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// maxPacketSize is enough for any IPv4 packet.
const maxPacketSize = 1 << 16

// packetSocket exchanges IPv4 packets with the members. The kernel adds and
// removes the Ethernet headers.
type packetSocket struct {
	file   *os.File
	raw    syscall.RawConn
	device int
	// capacity is how many bytes may wait to be read before some are dropped.
	capacity int
	// delivering is held from the reading of a packet to the end of its delivery.
	delivering sync.Mutex
}

// etherTypeIPv4 returns the EtherType of IPv4 in network byte order, as packet sockets want it.
func etherTypeIPv4() uint16 {
	return binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_IP))
}

// openPacketSocket listens on a device of the calling thread's namespace.
func openPacketSocket(device int) (*packetSocket, error) {
	// Naming the protocol here would make bind wait on every processor.
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if errors.Is(err, unix.EAFNOSUPPORT) {
		return nil, fmt.Errorf("the kernel lacks packet sockets (try `sudo modprobe af_packet`): %w", err)
	}
	if err != nil {
		return nil, fmt.Errorf("opening a packet socket: %w", err)
	}

	socket := &packetSocket{file: os.NewFile(uintptr(fd), "packet socket"), device: device}
	if err := socket.setUp(fd); err != nil {
		socket.close()
		return nil, fmt.Errorf("setting up a packet socket: %w", err)
	}
	return socket, nil
}

// setUp enlarges the socket's buffer as far as the kernel allows, and binds the socket to its device.
func (s *packetSocket) setUp(fd int) error {
	const wantedCapacity = 4 << 20
	if unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, wantedCapacity) != nil {
		// Only the host's root may exceed net.core.rmem_max.
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, wantedCapacity)
	}
	var err error
	s.capacity, err = unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
	if err != nil {
		return err
	}
	if err := unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: etherTypeIPv4(), Ifindex: s.device}); err != nil {
		return err
	}
	s.raw, err = s.file.SyscallConn()
	return err
}

// receive calls deliver with each packet until stopReceiving. The bytes are
// valid only during the call.
func (s *packetSocket) receive(deliver func(packet []byte)) {
	buffer := make([]byte, maxPacketSize)
	var readErr error
	readOne := func(fd uintptr) (done bool) {
		s.delivering.Lock()
		defer s.delivering.Unlock()
		var n int
		n, readErr = unix.Read(int(fd), buffer)
		if readErr == nil {
			deliver(buffer[:n])
		}
		return !errors.Is(readErr, unix.EAGAIN)
	}
	for s.raw.Read(readOne) == nil {
		// The kernel reports once that the link is down, and the link may come up again.
		if readErr != nil && !errors.Is(readErr, unix.ENETDOWN) && !errors.Is(readErr, unix.EINTR) {
			return
		}
	}
}

// awaitDelivery returns once the packets that members have sent so far are
// delivered. A step can send a datagram and end before the gateway has read it.
func (s *packetSocket) awaitDelivery() {
	// A service may send without a pause, so the wait has a limit.
	const maxTries = 100
	for range maxTries {
		waiting := 0
		s.delivering.Lock()
		_ = s.raw.Control(func(fd uintptr) { waiting, _ = unix.IoctlGetInt(int(fd), unix.SIOCINQ) })
		s.delivering.Unlock()
		if waiting == 0 {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// stopReceiving makes receive return, with a deadline in the past.
func (s *packetSocket) stopReceiving() { _ = s.file.SetReadDeadline(time.Unix(1, 0)) }

// send sends one packet, given in pieces, to a member. Like any link, it drops a packet that the kernel has no room
// for.
func (s *packetSocket) send(member netip.Addr, packet [][]byte) {
	to := &unix.SockaddrLinklayer{Protocol: etherTypeIPv4(), Ifindex: s.device}
	to.Halen = uint8(copy(to.Addr[:], hardwareAddress(member)))
	_ = s.raw.Control(func(fd uintptr) { _, _ = unix.SendmsgBuffers(int(fd), packet, nil, to, 0) })
}

func (s *packetSocket) close() { s.file.Close() }
