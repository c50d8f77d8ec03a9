package serve

import (
	"os/exec"
	"slices"
	"sync"

	"github.com/containerd/go-runc"
	"golang.org/x/sys/unix"
)

// leanRunc starts BuildKit's calls of runc, which are most of what a short step costs.
type leanRunc struct {
	runc.ProcessMonitor
	// deletesItself lets `runc run` delete its container, which spares a second
	// process. Under cgroup v2, BuildKit first has to read the container's cgroup,
	// and it deletes in the background.
	deletesItself bool
	// deleted holds the ids of the containers that went that way.
	deleted sync.Map
}

func tuneRunc() {
	var cgroups unix.Statfs_t
	unified := unix.Statfs("/sys/fs/cgroup", &cgroups) == nil && cgroups.Type == unix.CGROUP2_SUPER_MAGIC
	runc.Monitor = &leanRunc{ProcessMonitor: runc.Monitor, deletesItself: !unified}
}

// containerOf returns a call's container, if it is of that verb.
func containerOf(cmd *exec.Cmd, verb string) (id string, is bool) {
	return cmd.Args[len(cmd.Args)-1], slices.Contains(cmd.Args, verb)
}

func (l *leanRunc) StartLocked(cmd *exec.Cmd) (chan runc.Exit, error) {
	// runc does one thing at a time, and briefly.
	cmd.Env = append(cmd.Env, "GOMAXPROCS=1", "GOGC=400")
	if _, runs := containerOf(cmd, "run"); runs && l.deletesItself {
		cmd.Args = slices.DeleteFunc(cmd.Args, func(arg string) bool { return arg == "--keep" })
	}
	if id, deletes := containerOf(cmd, "delete"); deletes {
		if _, gone := l.deleted.LoadAndDelete(id); gone {
			ended := make(chan runc.Exit)
			close(ended)
			return ended, nil
		}
	}
	return l.ProcessMonitor.StartLocked(cmd)
}

func (l *leanRunc) Wait(cmd *exec.Cmd, ended chan runc.Exit) (int, error) {
	status, err := l.ProcessMonitor.Wait(cmd, ended)
	// A runc that was killed has cleaned nothing up.
	if id, runs := containerOf(cmd, "run"); runs && l.deletesItself && err == nil && cmd.ProcessState.Exited() {
		l.deleted.Store(id, true)
	}
	return status, err
}
