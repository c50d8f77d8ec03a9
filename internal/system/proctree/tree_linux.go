package proctree

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// tree is all descendants of this process. As their subreaper it adopts each
// orphan, so neither setsid nor a double fork leads out.
type tree struct {
	first *os.Process
	// exited gets the exit code of the first process.
	exited  chan int
	changed chan os.Signal
	reaper  sync.WaitGroup

	mu     sync.Mutex
	reaped bool
}

// alive is locked for good by a process that has lost its guard. It must start
// nothing more, and not report what it kills as a command's own end.
var alive sync.Mutex

func start(cmd *exec.Cmd) (*tree, error) {
	alive.Lock()
	defer alive.Unlock()
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("cannot become a subreaper: %w", err)
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	// It has no terminal to ask at, and its `kill 0` does not reach the caller.
	cmd.SysProcAttr.Setsid = true
	t := &tree{exited: make(chan int, 1), changed: make(chan os.Signal, 1)}
	signal.Notify(t.changed, syscall.SIGCHLD)
	if err := cmd.Start(); err != nil {
		signal.Stop(t.changed)
		return nil, &StartError{err}
	}
	t.first = cmd.Process
	// A script that waits for a daemon to go would take its zombie for alive.
	t.reaper.Go(func() {
		for range t.changed {
			t.empty()
		}
	})
	return t, nil
}

// empty reaps what has ended. A subreaper without children has no descendants.
func (t *tree) empty() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WALL, nil); {
		case errors.Is(err, syscall.EINTR):
		case pid <= 0:
			return errors.Is(err, syscall.ECHILD)
		case pid == t.first.Pid && !t.reaped:
			t.reaped = true
			t.exited <- exitCode(status)
		}
	}
}

func (t *tree) terminate() { signalDescendants(syscall.SIGTERM) }
func (t *tree) kill()      { signalDescendants(syscall.SIGKILL) }

func (t *tree) close() {
	alive.Lock()
	defer alive.Unlock()
	signal.Stop(t.changed)
	close(t.changed)
	t.reaper.Wait()
	_ = t.first.Release()
}

// identity tells a process from a later one with the same id.
type identity struct {
	pid     int
	started string
}

func signalDescendants(sig syscall.Signal) {
	children := map[int][]identity{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if id, parent, found := inspect(pid); found {
				children[parent] = append(children[parent], id)
			}
		}
	}
	for queue := children[os.Getpid()]; len(queue) > 0; queue = queue[1:] {
		id := queue[0]
		queue = append(queue, children[id.pid]...)
		delete(children, id.pid)
		// The handle stays with one process, so the id cannot change hands after the check.
		if process, err := os.FindProcess(id.pid); err == nil {
			if now, _, _ := inspect(id.pid); now == id {
				_ = process.Signal(sig)
			}
			_ = process.Release()
		}
	}
}

func inspect(pid int) (id identity, parent int, found bool) {
	const parentField, startedField = 1, 19
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The fields follow the program's name, which may hold anything.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if err != nil || len(fields) <= startedField {
		return id, 0, false
	}
	parent, err = strconv.Atoi(string(fields[parentField]))
	return identity{pid, string(fields[startedField])}, parent, err == nil
}
