package integration

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// syncBuffer is a buffer that can be read while a command writes to it.
type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// process is a command that has started. Its checks return the process, so that they can be chained.
type process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr syncBuffer
	// ended is closed once the command has exited and all its output has been read.
	ended chan struct{}
}

// startProcess starts a command, and collects the output streams that the caller has not set. The command is killed
// when the test ends.
func startProcess(t testing.TB, cmd *exec.Cmd) *process {
	t.Helper()
	run := &process{t: t, cmd: cmd, ended: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &run.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &run.stderr
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait()
		close(run.ended)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-run.ended
	})
	return run
}

// wait waits until the command ends, and returns its exit code, which is -1 after a signal.
func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(2 * hangTimeout):
		p.t.Fatalf("%s hangs:\n%s", p.cmd, p.stderr.String())
	}
	return p.cmd.ProcessState.ExitCode()
}

// exits waits until the command ends, and fails the test if it has another exit code.
func (p *process) exits(want int) *process {
	p.t.Helper()
	if code := p.wait(); code != want {
		p.t.Fatalf("%s exited with %d, want %d:\n%s%s", p.cmd, code, want, p.stdout.String(), p.stderr.String())
	}
	return p
}

// waitFor waits until the command has printed the text to standard error, at any time since its start. It fails the
// test if the command ends without having done so.
func (p *process) waitFor(text string) *process {
	p.t.Helper()
	eventually(p.t, func() error {
		select {
		case <-p.ended:
			if !strings.Contains(p.stderr.String(), text) {
				p.t.Fatalf("%s ended without saying %q:\n%s", p.cmd, text, p.stderr.String())
			}
		default:
		}
		if !strings.Contains(p.stderr.String(), text) {
			return fmt.Errorf("%s has not said %q:\n%s", p.cmd, text, p.stderr.String())
		}
		return nil
	})
	return p
}

// processesWith returns the ids of the processes whose arguments hold the text.
func processesWith(text string) []int {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	var pids []int
	for _, file := range files {
		if args, _ := os.ReadFile(file); bytes.Contains(args, []byte(text)) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			pids = append(pids, pid)
		}
	}
	return pids
}

// awaitNoProcess waits until no process has the text in its arguments.
func awaitNoProcess(t testing.TB, text string) {
	t.Helper()
	eventually(t, func() error {
		if pids := processesWith(text); len(pids) > 0 {
			return fmt.Errorf("the processes %v live on", pids)
		}
		return nil
	})
}

// kill kills the command, and waits until it has ended.
func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.ended
}

// hasEnded reports whether the command has ended, without waiting.
func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}
