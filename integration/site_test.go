package integration

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// patience is far beyond what anything takes. It only turns a hang into a failure.
const patience = 2 * time.Minute

// site is a home with the image small:1, and a project folder.
type site struct {
	t            testing.TB
	dir, project string
	env          []string
	// prefix is a program that runs each command, with its arguments.
	prefix []string
}

func newSite(t testing.TB) *site {
	t.Helper()
	needEngine(t)
	s := &site{t: t, dir: t.TempDir()}
	s.project, s.env = filepath.Join(s.dir, "project"), baseEnv(t, s.dir)
	s.write("ingot.yml", "")
	t.Cleanup(func() { retireHome(t, s.env, s.home()) })
	s.ok("image", "import", "small:1", smallRoot(t))
	return s
}

func (s *site) home() string { return filepath.Join(s.dir, ".home") }

// retireHome stops a home's daemon, and prints its log after a failure.
func retireHome(t testing.TB, env []string, home string) {
	commands := [][]string{{"daemon", "stop"}}
	if os.Geteuid() != 0 {
		// Only the daemon can delete the files of an image's other users.
		commands = slices.Insert(commands, 0, []string{"cache", "prune", "--all"})
	}
	for _, args := range commands {
		cmd := exec.Command(binary(t), args...)
		cmd.Env = slices.Concat(env, []string{"INGOT_HOME=" + home})
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", cmd, err, out)
		}
	}
	if log, _ := os.ReadFile(filepath.Join(home, "daemon", "daemon.log")); t.Failed() {
		t.Logf("the daemon's log:\n%s", log)
	}
}

func (s *site) write(name, content string) {
	s.t.Helper()
	path := filepath.Join(s.project, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) read(name string) string {
	s.t.Helper()
	content, err := os.ReadFile(filepath.Join(s.project, name))
	must(s.t, err)
	return string(content)
}

// fileWith returns a file below dir that holds the text, or "".
func fileWith(dir, text string) (found string) {
	// The daemon may be deleting files meanwhile.
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) {
				found = path
			}
		}
		return nil
	})
	return found
}

// pipeline writes a pipeline whose jobs run in small:1.
func (s *site) pipeline(jobs string) {
	s.write("ingot.yml", "name: test\ndefaults: {image: 'small:1'}\njobs:\n"+jobs)
}

func (s *site) command(args ...string) *exec.Cmd {
	args = slices.Concat(s.prefix, []string{binary(s.t)}, args)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = s.project
	cmd.Env = s.env
	return cmd
}

// syncBuffer can be read while a command writes to it.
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

// running is a command that has started.
type running struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr syncBuffer
	ended          chan struct{}
}

func (s *site) start(args ...string) *running { return launch(s.t, s.command(args...)) }

func launch(t testing.TB, cmd *exec.Cmd) *running {
	t.Helper()
	r := &running{t: t, cmd: cmd, ended: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &r.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &r.stderr
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait()
		close(r.ended)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-r.ended
	})
	return r
}

// wait returns the exit code, which is -1 after a signal.
func (r *running) wait() int {
	r.t.Helper()
	select {
	case <-r.ended:
	case <-time.After(2 * patience):
		r.t.Fatalf("%s hangs:\n%s", r.cmd, r.stderr.String())
	}
	return r.cmd.ProcessState.ExitCode()
}

func (r *running) exits(want int) *running {
	r.t.Helper()
	if code := r.wait(); code != want {
		r.t.Fatalf("%s exited with %d, want %d:\n%s%s", r.cmd, code, want, r.stdout.String(), r.stderr.String())
	}
	return r
}

// says waits until the command has printed the text to standard error.
func (r *running) says(text string) *running {
	r.t.Helper()
	eventually(r.t, func() error {
		select {
		case <-r.ended:
			if !strings.Contains(r.stderr.String(), text) {
				r.t.Fatalf("%s ended without saying %q:\n%s", r.cmd, text, r.stderr.String())
			}
		default:
		}
		if !strings.Contains(r.stderr.String(), text) {
			return fmt.Errorf("%s has not said %q:\n%s", r.cmd, text, r.stderr.String())
		}
		return nil
	})
	return r
}

func (s *site) ok(args ...string) string {
	s.t.Helper()
	return s.start(args...).exits(0).stdout.String()
}

func eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// runDocument is what the tests read of `ingot run --json`.
type runDocument struct {
	Status string
	Jobs   []jobDocument
}

type jobDocument struct {
	Name, Status, Key, Host string
	Cached                  bool
	Why                     []string
	Artifacts               []struct{ Path, Digest string }
	Steps                   []stepDocument
}

type stepDocument struct {
	Status string
	Cached bool
}

func decode[T any](t testing.TB, text string) (document T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &document); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return document
}

func (r *running) document() runDocument {
	r.t.Helper()
	return decode[runDocument](r.t, r.stdout.String())
}

// fate is "ran" or "cached" for what passed, and else the status.
func fate(status string, cached bool) string {
	switch {
	case status != "passed":
		return status
	case cached:
		return "cached"
	}
	return "ran"
}

func (s *site) daemonPID() int {
	s.t.Helper()
	return decode[struct{ PID int }](s.t, s.ok("daemon", "status", "--json")).PID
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

func noProcessWith(t testing.TB, text string) {
	t.Helper()
	eventually(t, func() error {
		if pids := processesWith(text); len(pids) > 0 {
			return fmt.Errorf("the processes %v live on", pids)
		}
		return nil
	})
}
