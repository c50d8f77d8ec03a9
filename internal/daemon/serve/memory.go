package serve

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ingot-ci/ingot/internal/daemon"
)

// memoryWatch notices an out-of-memory kill under cgroup v1. BuildKit does so only under v2.
type memoryWatch struct {
	events *os.File
}

// watchMemory makes the container's cgroup before runc does, in order to listen on it.
func watchMemory(files daemon.Files, c *container) memoryWatch {
	const legacyRoot = "/sys/fs/cgroup/memory"
	if limits := c.process.Meta.LinuxResources; limits == nil || limits.Memory == 0 {
		return memoryWatch{}
	}
	dir := filepath.Join(legacyRoot, cgroupParent(files), "buildkit", c.id)
	if _, err := os.Stat(filepath.Join(legacyRoot, "memory.oom_control")); err != nil ||
		os.MkdirAll(dir, 0o755) != nil {
		return memoryWatch{}
	}
	control, err := os.Open(filepath.Join(dir, "memory.oom_control"))
	if err != nil {
		return memoryWatch{}
	}
	defer control.Close()
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return memoryWatch{}
	}
	_ = os.WriteFile(filepath.Join(dir, "cgroup.event_control"), fmt.Appendf(nil, "%d %d", fd, control.Fd()), 0o600)
	return memoryWatch{events: os.NewFile(uintptr(fd), "oom")}
}

// ranOut is asked once the cgroup is removed. The kernel signals that too, a
// little later, so only a second event is a kill.
func (m memoryWatch) ranOut() bool {
	if m.events == nil {
		return false
	}
	_ = m.events.SetReadDeadline(time.Now().Add(time.Second))
	var total, count uint64
	for total < 2 && binary.Read(m.events, binary.NativeEndian, &count) == nil {
		total += count
	}
	return total >= 2
}

func (m memoryWatch) close() {
	if m.events != nil {
		_ = m.events.Close()
	}
}
