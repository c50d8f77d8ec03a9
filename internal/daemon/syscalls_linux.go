package daemon

import (
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// peerPID returns the process at the other end of a Unix socket, or 0 if the kernel does not say.
func peerPID(socket net.Conn) int {
	raw, err := socket.(*net.UnixConn).SyscallConn()
	if err != nil {
		return 0
	}
	pid := 0
	_ = raw.Control(func(fd uintptr) {
		if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			pid = int(peer.Pid)
		}
	})
	return pid
}

// allocate makes an empty file take up space on the disk.
func allocate(file *os.File, size int64) error {
	return unix.Fallocate(int(file.Fd()), 0, 0, size)
}
