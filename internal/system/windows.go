//go:build windows

package system

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"

	"golang.org/x/sys/windows"
)

// FreeSpace returns the bytes that the user can still write in a folder.
func FreeSpace(dir string) (int64, error) {
	name, err := windows.UTF16PtrFromString(dir)
	if err != nil {
		return 0, err
	}
	var free uint64
	err = windows.GetDiskFreeSpaceEx(name, &free, nil, nil)
	return int64(free), err
}

// TryShare takes a shared lock on a file, unless another process has an exclusive one.
func TryShare(file *os.File) (taken bool, err error) {
	err = windows.LockFileEx(windows.Handle(file.Fd()), windows.LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0,
		&windows.Overlapped{})
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return false, nil
	}
	return err == nil, err
}

// Unshare releases the lock that TryShare took.
func Unshare(file *os.File) error {
	return windows.UnlockFileEx(windows.Handle(file.Fd()), 0, 1, 0, &windows.Overlapped{})
}

// Detach cuts a command off from the console.
func Detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &windows.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS}
}

// NotifyResize sends nothing, as Windows has no signal for a change of the terminal's size.
func NotifyResize(chan<- os.Signal) {}

// Identify returns the zero Identity, as a stat on Windows does not reveal hard links.
func Identify(fs.FileInfo) Identity { return Identity{} }
