package jobnet

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func serviceNames(count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = "service" + strconv.Itoa(i)
	}
	return names
}

func TestBadArguments(t *testing.T) {
	for want, c := range map[string]struct {
		policy   Policy
		services []string
	}{
		"can have 32 services": {services: serviceNames(MaxServices + 1)},
		`"db" is empty or`:     {services: []string{"db", "db"}},
		`"" is empty or`:       {services: []string{""}},
		"loopback address":     {policy: Policy{HostPorts: []netip.AddrPort{netip.AddrPortFrom(outside, 80)}}},
	} {
		if _, err := New(c.policy, c.services); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestServicesShareAPort(t *testing.T) {
	names := serviceNames(MaxServices)
	n := newNetwork(t, outbound, names...)
	for _, name := range names {
		netns(n.Namespace(name)).serveTCP(t, netip.AddrPortFrom(netip.IPv4Unspecified(), 5432), sendText(name))
	}
	for _, name := range names {
		to := netip.AddrPortFrom(n.Address(name), 5432)
		steps(n).expect(t, overTCP, to, name)
		netns(n.Namespace(names[0])).expect(t, overTCP, to, name)
		netns(n.Namespace(name)).expect(t, overTCP, netip.AddrPortFrom(localhost, 5432), name)
	}
}

func TestNetworksAreApart(t *testing.T) {
	a := newNetwork(t, outbound, "db")
	b := newNetwork(t, outbound, "db")
	db := netip.AddrPortFrom(a.Address("db"), 5432)
	netns(a.Namespace("db")).serveTCP(t, db, sendText("a"))
	steps(b).expectError(t, overTCP, db, unix.ECONNREFUSED)
	netns(b.Namespace("db")).serveTCP(t, db, sendText("b"))
	steps(a).expect(t, overTCP, db, "a")
	steps(b).expect(t, overTCP, db, "b")
	host.expectError(t, overTCP, db, unix.ENETUNREACH)
}

func TestUnknownService(t *testing.T) {
	n := newNetwork(t, Policy{})
	if n.Namespace("db") != "" || n.Address("db").IsValid() {
		t.Error("there is a service that was not asked for")
	}
	n.Close()
	if path := n.Namespace(""); path != "" {
		t.Errorf("%s is handed out after Close", path)
	}
}

// UDP is not sent again, so this test fails if New returns before a link is ready.
func TestFirstPacketArrives(t *testing.T) {
	server := serveUDP(t, anyPort(outside), echo)
	for i := range 30 {
		n := newNetwork(t, outbound, serviceNames(i%3)...)
		steps(n).expect(t, overUDP, server, "hello")
		n.Close()
	}
}

func TestCloseLeavesNothing(t *testing.T) {
	tcp := host.serveTCP(t, anyPort(outside), drain)
	udp := serveUDP(t, anyPort(outside), echo)
	// A finalizer would hide a descriptor that was not closed.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	goroutines := runtime.NumGoroutine()
	descriptors := len(links(t, "/proc/self/fd/*"))

	n := newNetwork(t, outbound, "db")
	open := steps(n).connect(t, overTCP, tcp)
	steps(n).expect(t, overUDP, udp, "hello")
	leaveHandshakeOpen(t, n, tcp)
	n.Close()
	check(t, open.Close())

	own, err := os.Readlink(string(host))
	check(t, err)
	eventually(t, func() error {
		if now := runtime.NumGoroutine(); now > goroutines {
			return fmt.Errorf("%d goroutines became %d", goroutines, now)
		}
		if now := links(t, "/proc/self/fd/*"); len(now) > descriptors {
			return fmt.Errorf("%d descriptors became %q", descriptors, now)
		}
		for _, namespace := range links(t, "/proc/self/task/*/ns/net") {
			if namespace != own {
				return fmt.Errorf("a thread is in %s", namespace)
			}
		}
		return nil
	})
}

// leaveHandshakeOpen sends a SYN from an address that no member answers for.
func leaveHandshakeOpen(t *testing.T, n *Network, to netip.AddrPort) {
	t.Helper()
	before := len(n.gateway.stack.RegisteredEndpoints())
	check(t, steps(n).do(func() error {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		err = errors.Join(
			unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_TRANSPARENT, 1),
			unix.Bind(fd, &unix.SockaddrInet4{Addr: memberAddress(100).As4()}),
		)
		connectErr := unix.Connect(fd, &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())})
		if !errors.Is(connectErr, unix.EINPROGRESS) {
			err = errors.Join(err, connectErr)
		}
		return errors.Join(err, unix.Close(fd))
	}))
	eventually(t, func() error {
		if len(n.gateway.stack.RegisteredEndpoints()) == before {
			return errors.New("the handshake did not start")
		}
		return nil
	})
}

func links(t *testing.T, pattern string) (targets []string) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	check(t, err)
	for _, path := range paths {
		if target, err := os.Readlink(path); err == nil {
			targets = append(targets, target)
		}
	}
	return targets
}

func BenchmarkNewAndClose(b *testing.B) {
	for _, count := range []int{0, 1, 4} {
		b.Run(fmt.Sprintf("services=%d", count), func(b *testing.B) {
			var creating time.Duration
			for b.Loop() {
				start := time.Now()
				n := newNetwork(b, outbound, serviceNames(count)...)
				creating += time.Since(start)
				n.Close()
			}
			b.ReportMetric(creating.Seconds()*1000/float64(b.N), "ms/New")
		})
	}
}
