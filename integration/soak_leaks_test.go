package integration

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// smallDisk is a tmpfs that exists only in a mount namespace of the test's own.
type smallDisk struct {
	// enter runs a program in that namespace, and path reaches the disk from outside.
	enter []string
	path  string
}

func newSmallDisk(t testing.TB, dir string, size int) smallDisk {
	needRoot(t)
	cmd := exec.Command(program(t, "unshare"), "--mount", "sh", "-ec", `
		mount -t tmpfs -o size=$1 small "$0"; echo mounted >&2; exec sleep 999999`, dir, strconv.Itoa(size))
	pid := strconv.Itoa(launch(t, cmd).says("mounted").cmd.Process.Pid)
	return smallDisk{
		enter: []string{program(t, "nsenter"), "--target", pid, "--mount"},
		path:  filepath.Join("/proc", pid, "root", dir),
	}
}

func (d smallDisk) used() int64 {
	var info syscall.Statfs_t
	_ = syscall.Statfs(d.path, &info)
	return int64(info.Blocks-info.Bfree) * info.Bsize
}

// fill takes all space but the bytes to spare.
func (d smallDisk) fill(spare int64) (free func() error, err error) {
	file, err := os.CreateTemp(d.path, "filler")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var size int64
	for block := make([]byte, 1<<20); err == nil; {
		var n int
		n, err = file.Write(block)
		size += int64(n)
	}
	return func() error { return os.Remove(file.Name()) }, file.Truncate(max(size-spare, 0))
}

// holdings is what a daemon has of the kernel's, by kind.
type holdings map[string][]string

func holdingsOf(pid int, home string) holdings {
	proc := fmt.Sprint("/proc/", pid)
	mounts, _ := os.ReadFile(proc + "/mounts")
	// Its own /proc lists its PID namespace, zombies included.
	var processes []string
	for _, path := range globbed(proc + "/root/proc/[0-9]*/stat") {
		stat, _ := os.ReadFile(path)
		processes = append(processes, fmt.Sprintf("%.50s", stat))
	}
	return holdings{
		"processes": processes,
		// The machine's own mounts come and go.
		"mounts": slices.DeleteFunc(strings.Split(string(mounts), "\n"),
			func(line string) bool { return !strings.Contains(line, home) }),
		"namespaces":  slices.Compact(linked(proc + "/task/*/ns/*")),
		"cgroups":     cgroupsOf(home, "buildkit/*/tasks", "buildkit/*/cgroup.type"),
		"descriptors": linked(proc + "/fd/*"),
		"files in memory": slices.Concat(globbed(proc+"/root/run/runc/*"), globbed(proc+"/root"+home+"/daemon/run/*"),
			globbed(proc+"/root"+home+"/daemon/buildkit/*/executor/*/*")),
	}
}

// beyond returns an error if there is more of any kind than there was.
func (h holdings) beyond(earlier holdings) error {
	for _, kind := range slices.Sorted(maps.Keys(h)) {
		if len(h[kind]) > len(earlier[kind]) {
			return fmt.Errorf("the idle daemon has the %s\n%s\nand at first had\n%s", kind, strings.Join(h[kind], "\n"),
				strings.Join(earlier[kind], "\n"))
		}
	}
	return nil
}

func globbed(pattern string) []string {
	paths, _ := filepath.Glob(pattern)
	return paths
}

// linked returns the targets of the links, sorted.
func linked(pattern string) (targets []string) {
	for _, path := range globbed(pattern) {
		if target, err := os.Readlink(path); err == nil {
			targets = append(targets, target)
		}
	}
	slices.Sort(targets)
	return targets
}

// cgroupsOf matches below the parent of a home's cgroups, under v1 and v2.
func cgroupsOf(home string, patterns ...string) (paths []string) {
	parent := fmt.Sprintf("ingot-%.6x", sha256.Sum256([]byte(filepath.Join(home, "daemon"))))
	for _, pattern := range patterns {
		paths = slices.Concat(paths, globbed(filepath.Join("/sys/fs/cgroup", parent, pattern)),
			globbed(filepath.Join("/sys/fs/cgroup/*", parent, pattern)))
	}
	return paths
}

// anonymousMemory leaves out the binary and the databases, which are mapped files.
func anonymousMemory(t testing.TB, pid int) int64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	must(t, err)
	kB, err := strconv.ParseInt(string(regexp.MustCompile(`RssAnon:\s*(\d+)`).FindSubmatch(status)[1]), 10, 64)
	must(t, err)
	return kB << 10
}
