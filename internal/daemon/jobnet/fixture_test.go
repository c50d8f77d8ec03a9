package jobnet

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// hang only turns a test that would never end into one that fails.
const hang = time.Minute

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newNetwork(t testing.TB, policy Policy, services ...string) *Network {
	t.Helper()
	requireIsolation(t)
	n, err := New(policy, services)
	check(t, err)
	t.Cleanup(n.Close)
	return n
}

// place is the path of a network namespace.
type place string

const host place = "/proc/self/ns/net"

func steps(n *Network) place { return place(n.Namespace("")) }

func (p place) do(work func() error) error {
	if p == host {
		return work()
	}
	return onDisposableThread(func() error {
		file, err := os.Open(string(p))
		if err != nil {
			return err
		}
		defer file.Close()
		if err := unix.Setns(int(file.Fd()), unix.CLONE_NEWNET); err != nil {
			return err
		}
		return work()
	})
}

func (p place) dial(over transport, to netip.AddrPort) (conn net.Conn, err error) {
	err = p.do(func() (err error) {
		conn, err = net.DialTimeout(string(over), to.String(), hang)
		return err
	})
	if err != nil {
		return nil, err
	}
	return conn, conn.SetDeadline(time.Now().Add(hang))
}

func (p place) connect(t testing.TB, over transport, to netip.AddrPort) net.Conn {
	t.Helper()
	conn, err := p.dial(over, to)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (p place) serveTCP(t testing.TB, at netip.AddrPort, handle func(*net.TCPConn)) netip.AddrPort {
	t.Helper()
	requireIsolation(t)
	var listener *net.TCPListener
	check(t, p.do(func() (err error) {
		listener, err = net.ListenTCP("tcp", net.TCPAddrFromAddrPort(at))
		return err
	}))
	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			running.Go(func() {
				_ = conn.SetDeadline(time.Now().Add(hang))
				handle(conn)
				_ = conn.Close()
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	return netip.AddrPortFrom(at.Addr(), listener.Addr().(*net.TCPAddr).AddrPort().Port())
}

func serveUDP(t testing.TB, at netip.AddrPort, answer func([]byte) []byte) netip.AddrPort {
	t.Helper()
	requireIsolation(t)
	conn, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(at))
	check(t, err)
	var running sync.WaitGroup
	running.Go(func() {
		buffer := make([]byte, 1<<16)
		for {
			n, from, err := conn.ReadFromUDPAddrPort(buffer)
			if err != nil {
				return
			}
			_, _ = conn.WriteToUDPAddrPort(answer(bytes.Clone(buffer[:n])), from)
		}
	})
	t.Cleanup(func() {
		_ = conn.Close()
		running.Wait()
	})
	return netip.AddrPortFrom(at.Addr(), conn.LocalAddr().(*net.UDPAddr).AddrPort().Port())
}

func anyPort(address netip.Addr) netip.AddrPort { return netip.AddrPortFrom(address, 0) }

func viaGateway(to netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(Gateway, to.Port()) }

func say(text string) func(*net.TCPConn) {
	return func(conn *net.TCPConn) { _, _ = io.WriteString(conn, text) }
}

func drain(conn *net.TCPConn) { _, _ = io.Copy(io.Discard, conn) }

func echo(datagram []byte) []byte { return datagram }

func exchange(conn net.Conn, datagram []byte) ([]byte, error) {
	if _, err := conn.Write(datagram); err != nil {
		return nil, err
	}
	buffer := make([]byte, 1<<16)
	n, err := conn.Read(buffer)
	return buffer[:n], err
}

// hear returns what a server says, or echoes, on a new connection.
func (p place) hear(over transport, to netip.AddrPort) (string, error) {
	conn, err := p.dial(over, to)
	if err != nil {
		return "", err
	}
	var heard []byte
	if over == overUDP {
		heard, err = exchange(conn, []byte("hello"))
	} else {
		heard, err = io.ReadAll(conn)
	}
	return string(heard), errors.Join(err, conn.Close())
}

func (p place) expect(t testing.TB, over transport, to netip.AddrPort, want string) {
	t.Helper()
	if got, err := p.hear(over, to); err != nil || got != want {
		t.Fatalf("%s %s: got %q, %v; want %q", over, to, got, err, want)
	}
}

func (p place) expectError(t testing.TB, over transport, to netip.AddrPort, want error) {
	t.Helper()
	if got, err := p.hear(over, to); !errors.Is(err, want) {
		t.Fatalf("%s %s: got %q, %v; want %v", over, to, got, err, want)
	}
}

func eventually(t testing.TB, problem func() error) {
	t.Helper()
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		err := problem()
		if err == nil {
			return
		}
		if time.Since(start) > hang {
			t.Fatal(err)
		}
	}
}
