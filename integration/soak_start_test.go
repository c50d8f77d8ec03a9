package integration

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// TestADaemonThatListensLateIsUsed covers a command that is killed while it starts the daemon. That leaves a daemon
// which holds the lock and listens only later, and the next command must use it.
func TestADaemonThatListensLateIsUsed(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	env.writePipeline("  job: {reuse: false, run: 'true'}\n")
	env.mustRun("run")
	first := env.daemonPID()
	dir := filepath.Join(env.home(), "daemon")
	socket := filepath.Join(dir, "ingot.sock")
	// A daemon that finds its socket gone would stop.
	must(t, syscall.Kill(first, syscall.SIGSTOP))
	defer func() { _ = syscall.Kill(first, syscall.SIGCONT) }()
	eventually(t, func() error {
		for _, path := range glob(fmt.Sprintf("/proc/%d/task/*/stat", first)) {
			if stat, err := os.ReadFile(path); err == nil && !bytes.Contains(stat, []byte(") T ")) {
				return fmt.Errorf("the daemon still runs: %s", stat)
			}
		}
		return nil
	})
	must(t, os.Rename(socket, socket+".later"))

	run := env.start("run")
	eventually(t, func() error {
		for _, pid := range processesWith("daemon\x00serve") {
			environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
			if pid != first &&
				bytes.Contains(environment, []byte(env.home())) {
				return nil
			}
		}
		return errors.New("no second daemon has started")
	})
	must(t, errors.Join(os.Rename(socket+".later", socket), syscall.Kill(first, syscall.SIGCONT)))
	run.exits(0)
	if env.daemonPID() != first {
		t.Error("the daemon was replaced")
	}
}
