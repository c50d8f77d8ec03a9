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

// testTimeout only turns a test that would never end into one that fails.
const testTimeout = time.Minute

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

// netns is the path of a network namespace.
type netns string

const host netns = "/proc/self/ns/net"

func steps(n *Network) netns { return netns(n.Namespace("")) }

// do runs work inside the namespace. A socket that the work opens stays in that namespace.
func (ns netns) do(work func() error) error {
	if ns == host {
		return work()
	}
	return onDisposableThread(func() error {
		file, err := os.Open(string(ns))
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

func (ns netns) dial(over transport, to netip.AddrPort) (conn net.Conn, err error) {
	err = ns.do(func() (err error) {
		conn, err = net.DialTimeout(string(over), to.String(), testTimeout)
		return err
	})
	if err != nil {
		return nil, err
	}
	return conn, conn.SetDeadline(time.Now().Add(testTimeout))
}

func (ns netns) connect(t testing.TB, over transport, to netip.AddrPort) net.Conn {
	t.Helper()
	conn, err := ns.dial(over, to)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (ns netns) serveTCP(t testing.TB, at netip.AddrPort, handle func(*net.TCPConn)) netip.AddrPort {
	t.Helper()
	requireIsolation(t)
	var listener *net.TCPListener
	check(t, ns.do(func() (err error) {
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
				_ = conn.SetDeadline(time.Now().Add(testTimeout))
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

func sendText(text string) func(*net.TCPConn) {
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

// fetch returns what a TCP server sends on a new connection, or what a UDP server answers to "hello".
func (ns netns) fetch(over transport, to netip.AddrPort) (string, error) {
	conn, err := ns.dial(over, to)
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

func (ns netns) expect(t testing.TB, over transport, to netip.AddrPort, want string) {
	t.Helper()
	if got, err := ns.fetch(over, to); err != nil || got != want {
		t.Fatalf("%s %s: got %q, %v; want %q", over, to, got, err, want)
	}
}

func (ns netns) expectError(t testing.TB, over transport, to netip.AddrPort, want error) {
	t.Helper()
	if got, err := ns.fetch(over, to); !errors.Is(err, want) {
		t.Fatalf("%s %s: got %q, %v; want %v", over, to, got, err, want)
	}
}

// eventually waits until problem returns nil.
func eventually(t testing.TB, problem func() error) {
	t.Helper()
	start := time.Now()
	for {
		err := problem()
		if err == nil {
			return
		}
		if time.Since(start) > testTimeout {
			t.Fatal(err)
		}
		time.Sleep(time.Millisecond)
	}
}
