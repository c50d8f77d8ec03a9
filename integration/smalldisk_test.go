package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
)

// smallDisk is a tmpfs that exists only in a mount namespace of the test's own.
type smallDisk struct {
	// enter runs a program in that namespace, and path reaches the disk from outside.
	enter []string
	path  string
}

// newSmallDisk mounts a tmpfs of size bytes at dir.
func newSmallDisk(t testing.TB, dir string, size int) smallDisk {
	needRoot(t)
	cmd := exec.Command(program(t, "unshare"), "--mount", "sh", "-ec", `
		mount -t tmpfs -o size=$1 small "$0"; echo mounted >&2; exec sleep 999999`, dir, strconv.Itoa(size))
	pid := strconv.Itoa(startProcess(t, cmd).waitFor("mounted").cmd.Process.Pid)
	return smallDisk{
		enter: []string{program(t, "nsenter"), "--target", pid, "--mount"},
		path:  filepath.Join("/proc", pid, "root", dir),
	}
}

// used returns the bytes that are in use.
func (d smallDisk) used() int64 {
	var info syscall.Statfs_t
	_ = syscall.Statfs(d.path, &info)
	return int64(info.Blocks-info.Bfree) * info.Bsize
}

// fill takes all space but the bytes to spare, and returns a function that frees it.
func (d smallDisk) fill(spare int64) (free func() error, err error) {
	file, err := os.CreateTemp(d.path, "filler")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var size int64
	block := make([]byte, 1<<20)
	for err == nil {
		var n int
		n, err = file.Write(block)
		size += int64(n)
	}
	return func() error { return os.Remove(file.Name()) }, file.Truncate(max(size-spare, 0))
}
