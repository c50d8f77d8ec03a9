//go:build windows

package system

import (
	"io/fs"
	"os"
	"os/exec"

	"golang.org/x/sys/windows"
)

// FreeSpace returns the bytes that the user can still write in a folder.
func FreeSpace(dir string) (int64, error) {
	name, err := windows.UTF16PtrFromString(dir)
	var free uint64
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &free, nil, nil)
	}
	return int64(free), err
}

// Share takes a shared lock on a file, and waits for it.
func Share(file *os.File) error {
	return windows.LockFileEx(windows.Handle(file.Fd()), 0, 0, 1, 0, &windows.Overlapped{})
}

// Unshare gives the lock back.
func Unshare(file *os.File) error {
	return windows.UnlockFileEx(windows.Handle(file.Fd()), 0, 1, 0, &windows.Overlapped{})
}

// Detach keeps a command from the console.
func Detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &windows.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS}
}

// NotifyResize sends nothing, as Windows has no signal for that.
func NotifyResize(chan<- os.Signal) {}

// Identify knows no hard links.
func Identify(fs.FileInfo) Identity { return Identity{} }
