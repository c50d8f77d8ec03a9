//go:build unix && !linux

package proctree

import (
	"os/exec"
	"strconv"
	"syscall"
)

// tree is the process group of a command. A process that starts another group leaves the tree.
type tree struct {
	group int
	// exited gets the exit code of the first process.
	exited chan int
	// watcher is a shell that kills the group if this process dies.
	watcher *exec.Cmd
}

// startTree starts a command as the first process of a tree. The caller closes the tree.
func startTree(cmd *exec.Cmd) (*tree, error) {
	// In a session of its own, the command has no terminal to prompt at, and leads a process group of its own.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, &StartError{Err: err}
	}

	t := &tree{group: cmd.Process.Pid, exited: make(chan int, 1)}
	go func() {
		code := killedCode
		_ = cmd.Wait()
		if cmd.ProcessState != nil {
			code = exitCode(cmd.ProcessState.Sys().(syscall.WaitStatus))
		}
		t.exited <- code
	}()

	if err := t.startWatcher(); err != nil {
		t.killAll()
		return nil, err
	}
	return t, nil
}

// startWatcher starts a shell that waits for the end of its input, and then kills the group. Only this process holds
// the other end of that pipe, so the input ends when this process dies.
func (t *tree) startWatcher() error {
	t.watcher = exec.Command("/bin/sh", "-c", `read -r line; kill -s KILL -- "-$0"`, strconv.Itoa(t.group))
	t.watcher.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if _, err := t.watcher.StdinPipe(); err != nil {
		return err
	}
	return t.watcher.Start()
}

// isEmpty reports whether no process of the group is alive. Any error counts as an empty group, since macOS answers
// EPERM for a group of zombies.
func (t *tree) isEmpty() bool { return syscall.Kill(-t.group, 0) != nil }

func (t *tree) terminate() { _ = syscall.Kill(-t.group, syscall.SIGTERM) }
func (t *tree) kill()      { _ = syscall.Kill(-t.group, syscall.SIGKILL) }

func (t *tree) close() {
	_ = t.watcher.Process.Kill()
	_ = t.watcher.Wait()
}
