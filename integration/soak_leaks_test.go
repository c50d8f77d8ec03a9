package integration

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// resources lists the kernel resources that a daemon holds, by their kind.
type resources map[string][]string

// resourcesOf returns what the daemon with the process ID holds at this moment.
func resourcesOf(pid int, home string) resources {
	proc := fmt.Sprint("/proc/", pid)
	mounts, _ := os.ReadFile(proc + "/mounts")
	// The daemon's own /proc lists its PID namespace, zombies included.
	var processes []string
	for _, path := range glob(proc + "/root/proc/[0-9]*/stat") {
		stat, _ := os.ReadFile(path)
		processes = append(processes, fmt.Sprintf("%.50s", stat))
	}
	return resources{
		"processes": processes,
		// The machine's own mounts come and go.
		"mounts": slices.DeleteFunc(strings.Split(string(mounts), "\n"),
			func(line string) bool { return !strings.Contains(line, home) }),
		"namespaces":  slices.Compact(linkTargets(proc + "/task/*/ns/*")),
		"cgroups":     cgroupsOf(home, "buildkit/*/tasks", "buildkit/*/cgroup.type"),
		"descriptors": linkTargets(proc + "/fd/*"),
		"files in memory": slices.Concat(glob(proc+"/root/run/runc/*"), glob(proc+"/root"+home+"/daemon/run/*"),
			glob(proc+"/root"+home+"/daemon/buildkit/*/executor/*/*")),
	}
}

// beyond returns an error if there are more resources of any kind than there were earlier.
func (h resources) beyond(earlier resources) error {
	for _, kind := range slices.Sorted(maps.Keys(h)) {
		if len(h[kind]) > len(earlier[kind]) {
			return fmt.Errorf("the idle daemon has the %s\n%s\nand at first had\n%s", kind, strings.Join(h[kind], "\n"),
				strings.Join(earlier[kind], "\n"))
		}
	}
	return nil
}

// cgroupsOf returns the paths that match the patterns below the parent of a home's cgroups, under cgroup v1 and v2.
func cgroupsOf(home string, patterns ...string) (paths []string) {
	parent := fmt.Sprintf("ingot-%.6x", sha256.Sum256([]byte(filepath.Join(home, "daemon"))))
	for _, pattern := range patterns {
		paths = slices.Concat(paths, glob(filepath.Join("/sys/fs/cgroup", parent, pattern)),
			glob(filepath.Join("/sys/fs/cgroup/*", parent, pattern)))
	}
	return paths
}

// anonymousMemory returns a process's resident bytes without its mapped files, such as the binary and the databases.
func anonymousMemory(t testing.TB, pid int) int64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	must(t, err)
	kB, err := strconv.ParseInt(string(regexp.MustCompile(`RssAnon:\s*(\d+)`).FindSubmatch(status)[1]), 10, 64)
	must(t, err)
	return kB << 10
}
