package steps

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/daemon/serve/isolation"
)

// memoryWatch notices an out-of-memory kill under cgroup v1. BuildKit does so only under v2.
type memoryWatch struct {
	// events is the eventfd that the kernel signals. It is nil if there is nothing to watch, or no means to.
	events *os.File
}

// watchMemory starts to watch a container that has a memory limit. It creates the container's cgroup before runc
// would, so that it can listen from the start. The caller must call close.
func watchMemory(files daemon.Files, ctr *container) memoryWatch {
	const version1Root = "/sys/fs/cgroup/memory"
	if limits := ctr.process.Meta.LinuxResources; limits == nil || limits.Memory == 0 {
		return memoryWatch{}
	}
	if _, err := os.Stat(filepath.Join(version1Root, "memory.oom_control")); err != nil {
		return memoryWatch{}
	}

	cgroup := filepath.Join(version1Root, isolation.CgroupParent(files), "buildkit", ctr.id)
	if err := os.MkdirAll(cgroup, 0o755); err != nil {
		return memoryWatch{}
	}
	control, err := os.Open(filepath.Join(cgroup, "memory.oom_control"))
	if err != nil {
		return memoryWatch{}
	}
	defer control.Close()
	eventFD, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return memoryWatch{}
	}
	registration := fmt.Appendf(nil, "%d %d", eventFD, control.Fd())
	_ = os.WriteFile(filepath.Join(cgroup, "cgroup.event_control"), registration, 0o600)
	return memoryWatch{events: os.NewFile(uintptr(eventFD), "oom")}
}

// ranOut reports whether the kernel has killed a process of the container for lack of memory. It must be called after
// the container's cgroup has been removed.
func (m memoryWatch) ranOut() bool {
	if m.events == nil {
		return false
	}
	// The kernel also signals the removal of the cgroup, a little later, so only a second event proves a kill.
	const eventsWithKill = 2
	_ = m.events.SetReadDeadline(time.Now().Add(time.Second))
	var total uint64
	for total < eventsWithKill {
		var count uint64
		if err := binary.Read(m.events, binary.NativeEndian, &count); err != nil {
			return false
		}
		total += count
	}
	return true
}

func (m memoryWatch) close() {
	if m.events != nil {
		_ = m.events.Close()
	}
}
