package jobnet

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// onDisposableThread runs work on an OS thread that ends with the work, so the work may move the thread into
// another namespace. Moving it back would not do: root in a user namespace may leave the host's network namespace,
// but not enter it again.
func onDisposableThread(work func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			result <- work()
			return
		}
		// This is the main thread, which never ends, and whose namespaces /proc/self shows. While this goroutine
		// holds the thread, the next one has to run on another.
		defer runtime.UnlockOSThread()
		result <- onDisposableThread(work)
	}()
	return <-result
}

// namespace is a network namespace, held only by a descriptor so that it disappears when the process ends.
type namespace struct {
	fd int
	// netlink configures the namespace from any thread. It is nil once the namespace is set up.
	netlink *netlink.Handle
}

// enterNewNamespace creates a namespace and moves the calling thread into it. The thread must be disposable.
func enterNewNamespace() (*namespace, error) {
	err := unix.Unshare(unix.CLONE_NEWNET)
	switch {
	case errors.Is(err, unix.ENOSPC):
		return nil, fmt.Errorf("the limit on network namespaces, sysctl user.max_net_namespaces, is reached: %w", err)
	case errors.Is(err, unix.EPERM):
		return nil, fmt.Errorf("a network namespace needs CAP_SYS_ADMIN: %w", err)
	case err != nil:
		return nil, fmt.Errorf("making a network namespace: %w", err)
	}

	fd, err := unix.Open("/proc/thread-self/ns/net", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("opening a network namespace in /proc: %w", err)
	}
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		_ = unix.Close(fd)
		return nil, fmt.Errorf("opening a netlink socket: %w", err)
	}
	// The gateway carries no IPv6, so new links need not announce themselves
	// or look for routers. The loopback link exists already and keeps ::1.
	setSysctl("ipv6/conf/default/disable_ipv6", "1")
	return &namespace{fd: fd, netlink: handle}, nil
}

// allowUnprivilegedSockets lets any user in the calling thread's namespace bind low ports
// and ping, as images made for Docker expect.
func allowUnprivilegedSockets() {
	setSysctl("ipv4/ip_unprivileged_port_start", "0")
	// A user namespace refuses a range that ends in a group it does not map.
	setSysctl("ipv4/ping_group_range", "0 2147483647", "0 65535", "0 0")
}

// setSysctl sets a network setting of the calling thread's namespace to the first of the values that the kernel
// accepts. It ignores failure, as no setting is essential and /proc/sys may be read-only.
func setSysctl(setting string, values ...string) {
	for _, value := range values {
		if os.WriteFile("/proc/sys/net/"+setting, []byte(value), 0) == nil {
			return
		}
	}
}

func (ns *namespace) closeNetlink() {
	if ns.netlink != nil {
		ns.netlink.Close()
		ns.netlink = nil
	}
}

func (ns *namespace) close() {
	ns.closeNetlink()
	_ = unix.Close(ns.fd)
}
