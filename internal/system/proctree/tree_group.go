//go:build unix && !linux

package proctree

import (
	"os/exec"
	"strconv"
	"syscall"
)

// tree is a process group. A process that starts another group leaves it.
type tree struct {
	group int
	// exited gets the exit code of the first process.
	exited chan int
	// watcher kills the group if this process dies, which closes the watcher's input.
	watcher *exec.Cmd
}

func start(cmd *exec.Cmd) (*tree, error) {
	// It has no terminal to ask at, and leads a group of its own.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, &StartError{err}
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
	t.watcher = exec.Command("/bin/sh", "-c", `read -r line; kill -s KILL -- "-$0"`, strconv.Itoa(t.group))
	t.watcher.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	_, err := t.watcher.StdinPipe()
	if err == nil {
		err = t.watcher.Start()
	}
	if err != nil {
		t.killAll()
		return nil, err
	}
	return t, nil
}

// empty takes any error for a yes, as macOS answers EPERM for a group of zombies.
func (t *tree) empty() bool { return syscall.Kill(-t.group, 0) != nil }

func (t *tree) terminate() { _ = syscall.Kill(-t.group, syscall.SIGTERM) }
func (t *tree) kill()      { _ = syscall.Kill(-t.group, syscall.SIGKILL) }

func (t *tree) close() {
	_ = t.watcher.Process.Kill()
	_ = t.watcher.Wait()
}
