package jobnet

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/netip"
	"testing"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

var outbound = Policy{Outbound: true}

func random(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return data
}

// The server answers only after the end of the upload, which tests half-close.
func TestTransfer(t *testing.T) {
	server := host.serveTCP(t, anyPort(outside), func(conn *net.TCPConn) {
		data, _ := io.ReadAll(conn)
		_, _ = conn.Write(data)
	})
	data := random(16 << 20)
	for name, services := range map[string][]string{"direct": nil, "bridged": {"db"}} {
		t.Run(name, func(t *testing.T) {
			n := newNetwork(t, outbound, services...)
			var transfers errgroup.Group
			for i := range 4 {
				conn := netns(n.Namespace(n.names[i%len(n.names)])).connect(t, overTCP, server).(*net.TCPConn)
				transfers.Go(func() error {
					if _, err := conn.Write(data); err != nil {
						return err
					}
					if err := conn.CloseWrite(); err != nil {
						return err
					}
					got, err := io.ReadAll(conn)
					if err == nil && !bytes.Equal(got, data) {
						return errors.New("the data came back changed")
					}
					return err
				})
			}
			check(t, transfers.Wait())
		})
	}
}

func TestServerClosesItsHalfFirst(t *testing.T) {
	heard := make(chan []byte, 1)
	server := host.serveTCP(t, anyPort(outside), func(conn *net.TCPConn) {
		_ = conn.CloseWrite()
		data, _ := io.ReadAll(conn)
		heard <- data
	})
	conn := steps(newNetwork(t, outbound)).connect(t, overTCP, server)
	_, err := io.ReadAll(conn)
	check(t, err)
	_, err = io.WriteString(conn, "still here")
	check(t, errors.Join(err, conn.Close()))
	if got := string(<-heard); got != "still here" {
		t.Errorf("the server heard %q", got)
	}
}

func TestRefusedWhileDialing(t *testing.T) {
	_, err := steps(newNetwork(t, outbound)).dial(overTCP, netip.AddrPortFrom(outside, 9))
	if !errors.Is(err, unix.ECONNREFUSED) {
		t.Errorf("got %v", err)
	}
}

func TestResetIsNotAnEnd(t *testing.T) {
	server := host.serveTCP(t, anyPort(outside), func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 1))
		_ = conn.SetLinger(0)
	})
	conn := steps(newNetwork(t, outbound)).connect(t, overTCP, server)
	if _, err := exchange(conn, []byte{0}); !errors.Is(err, unix.ECONNRESET) {
		t.Errorf("got %v", err)
	}
}

func TestPortsAreReused(t *testing.T) {
	server := host.serveTCP(t, anyPort(outside), sendText("hello"))
	from := steps(newNetwork(t, outbound))
	check(t, from.do(func() error {
		setSysctl("ipv4/ip_local_port_range", "40000 40063")
		return nil
	}))
	for range 300 {
		from.expect(t, overTCP, server, "hello")
	}
}

func TestDatagramSizes(t *testing.T) {
	server := serveUDP(t, anyPort(outside), echo)
	conn := steps(newNetwork(t, outbound, "db")).connect(t, overUDP, server)
	for _, size := range []int{1, 0, 1400, mtu, 65507} {
		sent := random(size)
		if got, err := exchange(conn, sent); err != nil || !bytes.Equal(got, sent) {
			t.Errorf("sent %d bytes, got %d: %v", size, len(got), err)
		}
	}
}

func TestBatchedDatagramsStayApart(t *testing.T) {
	server := serveUDP(t, anyPort(outside), echo)
	conn := steps(newNetwork(t, outbound)).connect(t, overUDP, server)
	raw, err := conn.(*net.UDPConn).SyscallConn()
	check(t, err)
	setSegmentSize := func(fd uintptr) { check(t, unix.SetsockoptInt(int(fd), unix.SOL_UDP, unix.UDP_SEGMENT, 1000)) }
	check(t, raw.Control(setSegmentSize))
	if got, err := exchange(conn, random(3000)); err != nil || len(got) != 1000 {
		t.Errorf("got %d bytes: %v", len(got), err)
	}
}

func TestOldFlowsMakeRoom(t *testing.T) {
	server := serveUDP(t, anyPort(outside), echo)
	n := newNetwork(t, outbound)
	for range maxFlows + 50 {
		_, err := exchange(steps(n).connect(t, overUDP, server), []byte("hello"))
		check(t, err)
	}
	table := &n.gateway.udpFlows
	table.mu.Lock()
	defer table.mu.Unlock()
	if got := table.flows.Len(); got > maxFlows {
		t.Errorf("%d flows are open", got)
	}
}

func TestFlowResumesAfterExpiry(t *testing.T) {
	server := serveUDP(t, anyPort(outside), echo)
	n := newNetwork(t, outbound)
	conn := steps(n).connect(t, overUDP, server)
	table := &n.gateway.udpFlows
	for range 2 {
		_, err := exchange(conn, []byte("hello"))
		check(t, err)
		eventually(t, func() error {
			table.mu.Lock()
			defer table.mu.Unlock()
			if first := table.flows.Front(); first != nil {
				first.Value.(*udpFlow).expiry.Reset(0)
				return errors.New("the flow is still open")
			}
			return nil
		})
	}
}

func BenchmarkTransfer(b *testing.B) {
	chunk := make([]byte, 1<<20)
	b.Run("upload", func(b *testing.B) {
		server := host.serveTCP(b, anyPort(outside), drain)
		conn := steps(newNetwork(b, outbound)).connect(b, overTCP, server)
		b.SetBytes(int64(len(chunk)))
		for b.Loop() {
			_, err := conn.Write(chunk)
			check(b, err)
		}
	})
	b.Run("download", func(b *testing.B) {
		server := host.serveTCP(b, anyPort(outside), func(conn *net.TCPConn) {
			for {
				if _, err := conn.Write(chunk); err != nil {
					return
				}
			}
		})
		conn := steps(newNetwork(b, outbound)).connect(b, overTCP, server)
		into := make([]byte, len(chunk))
		b.SetBytes(int64(len(chunk)))
		for b.Loop() {
			_, err := io.ReadFull(conn, into)
			check(b, err)
		}
	})
}
