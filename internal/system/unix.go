//go:build unix

package system

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// FreeSpace returns the bytes that ordinary users can still write in a folder.
func FreeSpace(dir string) (int64, error) {
	var disk unix.Statfs_t
	err := unix.Statfs(dir, &disk)
	return int64(disk.Bavail) * int64(disk.Bsize), err //nolint:unconvert // Its type varies.
}

// TryShare takes a shared lock on a file, unless another process has an exclusive one.
func TryShare(file *os.File) (taken bool, err error) {
	err = unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, err
}

// Unshare releases the lock that TryShare took.
func Unshare(file *os.File) error { return unix.Flock(int(file.Fd()), unix.LOCK_UN) }

// Detach cuts a command off from the terminal. When the command's context ends, its children are killed with it.
func Detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}

// NotifyResize sends a signal whenever the terminal changes its size.
func NotifyResize(resized chan<- os.Signal) { signal.Notify(resized, syscall.SIGWINCH) }

// Identify returns the Identity of the file that info describes.
func Identify(info fs.FileInfo) Identity {
	stat := info.Sys().(*syscall.Stat_t)
	return Identity{uint64(stat.Dev), stat.Ino} //nolint:unconvert // Its type varies.
}
