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

// tree is all descendants of this process. As their subreaper, this process adopts each orphan, so neither setsid nor
// a double fork takes a process out of the tree.
type tree struct {
	first *os.Process
	// exited gets the exit code of the first process.
	exited chan int
	// childSignals gets SIGCHLD, on which the goroutine in reaper reaps the children that have ended.
	childSignals chan os.Signal
	reaper       sync.WaitGroup

	mu sync.Mutex
	// firstReaped is true once the first process is reaped. Its ID may then go to another descendant.
	firstReaped bool
}

// lifecycle is held while a tree starts or closes. A worker that has lost its guard locks it for good, since it must
// start nothing more, and Run must not return and report a killed command as one that has ended by itself.
var lifecycle sync.Mutex

// startTree starts a command as the first process of a tree. The caller closes the tree.
func startTree(cmd *exec.Cmd) (*tree, error) {
	lifecycle.Lock()
	defer lifecycle.Unlock()
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("cannot become a subreaper: %w", err)
	}

	// In a session of its own, the command has no terminal to prompt at, and its `kill 0` does not reach the caller.
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid = true

	t := &tree{exited: make(chan int, 1), childSignals: make(chan os.Signal, 1)}
	signal.Notify(t.childSignals, syscall.SIGCHLD)
	if err := cmd.Start(); err != nil {
		signal.Stop(t.childSignals)
		return nil, &StartError{Err: err}
	}
	t.first = cmd.Process

	// Orphans are reaped at once, as a script that waits for a daemon to exit would take its zombie for alive.
	t.reaper.Go(func() {
		for range t.childSignals {
			t.reap()
		}
	})
	return t, nil
}

// isEmpty reports whether no descendant is alive. A subreaper without children has no descendants.
func (t *tree) isEmpty() bool { return t.reap() }

// reap reaps each child that has ended, and reports whether no child is left.
func (t *tree) reap() (noChildren bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WALL, nil)
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		if pid <= 0 {
			return errors.Is(err, syscall.ECHILD)
		}
		if pid == t.first.Pid && !t.firstReaped {
			t.firstReaped = true
			t.exited <- exitCode(status)
		}
	}
}

func (t *tree) terminate() { signalDescendants(syscall.SIGTERM) }
func (t *tree) kill()      { signalDescendants(syscall.SIGKILL) }

func (t *tree) close() {
	lifecycle.Lock()
	defer lifecycle.Unlock()
	signal.Stop(t.childSignals)
	close(t.childSignals)
	t.reaper.Wait()
	_ = t.first.Release()
}

// identity tells a process from a later process with the same ID.
type identity struct {
	pid       int
	startTime string
}

// signalDescendants sends a signal to each descendant of this process, to parents before their children.
func signalDescendants(sig syscall.Signal) {
	children := childrenByParent()
	queue := children[os.Getpid()]
	for len(queue) > 0 {
		next := queue[0]
		queue = append(queue[1:], children[next.pid]...)
		// IDs can be reused while /proc is read, so the map may hold a cycle.
		delete(children, next.pid)
		next.signal(sig)
	}
}

// childrenByParent lists all processes of the machine, by the ID of their parent.
func childrenByParent() map[int][]identity {
	children := map[int][]identity{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if id, parent, found := readStat(pid); found {
			children[parent] = append(children[parent], id)
		}
	}
	return children
}

// signal sends a signal to the process, unless another process has got its ID meanwhile.
func (id identity) signal(sig syscall.Signal) {
	// The handle is bound to one process, so the signal cannot reach another that gets the ID after the check.
	process, err := os.FindProcess(id.pid)
	if err != nil {
		return
	}
	if current, _, _ := readStat(id.pid); current == id {
		_ = process.Signal(sig)
	}
	_ = process.Release()
}

// readStat reads the identity of a process, and the ID of its parent, from /proc.
func readStat(pid int) (id identity, parent int, found bool) {
	// These are indexes among the fields that follow the program's name.
	const (
		parentField    = 1
		startTimeField = 19
	)
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return identity{}, 0, false
	}

	// The program's name stands in parentheses, and may itself hold spaces and parentheses.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= startTimeField {
		return identity{}, 0, false
	}
	parent, err = strconv.Atoi(string(fields[parentField]))
	return identity{pid: pid, startTime: string(fields[startTimeField])}, parent, err == nil
}
