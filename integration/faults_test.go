package integration

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io/fs"
	mathrand "math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// endless writes a pipeline with a step that resists every signal it can, and
// returns a text that only its processes have in their arguments.
func endless(s *site) (marker string) {
	marker = rand.Text()
	s.pipeline("  endless:\n    run: |\n      trap '' INT TERM HUP\n      setsid sh -c 'sleep 9999; : " +
		marker + "' &\n      echo begun; sleep 9999\n" +
		"  after: {needs: endless, run: 'true'}\n  quick: {run: 'true'}\n")
	return marker
}

func TestInterruptStopsTheSteps(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	marker := endless(s)
	run := s.start("run", "after", "--json").says("begun\n")
	must(t, run.cmd.Process.Signal(os.Interrupt))
	document := run.exits(130).document()
	noProcessWith(t, marker)
	if got := fmt.Sprint(document.Status, " ", document.Jobs[0].Status, " ", document.Jobs[1].Status); got != "canceled canceled canceled" {
		t.Errorf("the run and its jobs are %s", got)
	}
	if log := s.ok("logs", "endless"); log != "begun\n" {
		t.Errorf("the log is %q", log)
	}
}

func TestKilledCommandLeavesNoStep(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	marker := endless(s)
	run := s.start("run", "endless").says("begun\n")
	if runs := s.ok("runs"); !strings.Contains(runs, "running") {
		t.Errorf("the history is:\n%s", runs)
	}
	must(t, run.cmd.Process.Kill())
	run.wait()
	noProcessWith(t, marker)
	if runs := s.ok("runs"); !strings.Contains(runs, "lost") {
		t.Errorf("the history is:\n%s", runs)
	}
	// The step's lock is free again.
	s.start("run", "endless").says("begun\n")
}

func TestKilledDaemonLeavesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	marker := endless(s)
	const value = "a-secret-in-a-running-step"
	s.write("ingot.yml", strings.Replace(s.read("ingot.yml"), "  endless:\n",
		"  endless:\n    secrets: [TOKEN, {name: TOKEN, file: /token}]\n", 1))
	cmd := s.command("run", "endless", "--json", "--secret", "TOKEN")
	cmd.Env = append(cmd.Environ(), "TOKEN="+value)
	run := launch(t, cmd).says("begun\n")

	must(t, syscall.Kill(s.daemonPID(), syscall.SIGKILL))
	if document := run.exits(3).says("the daemon stopped during the run").document(); document.Status != "lost" ||
		document.Jobs[0].Status != "lost" {
		t.Errorf("the run is %+v", document)
	}
	noProcessWith(t, marker)
	if mounts, _ := os.ReadFile("/proc/self/mountinfo"); strings.Contains(string(mounts), s.home()) {
		t.Errorf("mounts are left:\n%s", mounts)
	}
	if path := fileWith(s.home(), value); path != "" {
		t.Errorf("%s holds the secret", path)
	}
	s.ok("run", "quick")
}

// A power cut may tear BuildKit's databases while they are not being flushed.
func TestStateIsDroppedOnlyAfterAPowerCut(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.pipeline("  count: {reuse: false, caches: {c: /c}, run: echo >> /c/n; echo count $(wc -l < /c/n)}\n  wait: {run: echo begun; sleep 9999}\n")
	mark := filepath.Join(s.home(), "daemon", "unflushed")
	isMarked := func(want bool) {
		eventually(t, func() error {
			if _, err := os.Stat(mark); (err == nil) != want {
				return fmt.Errorf("the mark: %w", cmp.Or(err, fs.ErrExist))
			}
			return nil
		})
	}
	kill := func() {
		run := s.start("run", "wait").says("begun\n")
		isMarked(true)
		must(t, syscall.Kill(s.daemonPID(), syscall.SIGKILL))
		run.exits(3)
	}
	s.start("run", "count").exits(0).says("count 1")
	isMarked(false)
	kill()
	s.start("run", "count").exits(0).says("count 2")
	kill()
	must(t, os.WriteFile(mark, []byte("another boot"), 0o600))
	s.start("run", "count").exits(0).says("count 1")
}

// A kill at any moment must leave either a whole result or none.
func TestKillsAtRandomMoments(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	marker := rand.Text()
	s.pipeline(`  make:
    caches: {state: /state}
    steps: ["cp input out; : ` + marker + `", "seq 20000 | tee -a out /state/x; cat input >> out"]
    artifacts: out
  use: {needs: make, inputs: [], run: "sed -n '1p;$p' out > ends; wc -l < out >> ends", artifacts: ends}
`)
	round := func(i int) { s.write("input", fmt.Sprintln("round", i)) }
	round(-1)
	began := time.Now()
	s.ok("run")
	whole := time.Since(began)

	random := mathrand.New(mathrand.NewPCG(1, 2))
	for i := range 16 {
		round(i)
		daemon := s.daemonPID()
		run := s.start("run")
		time.Sleep(time.Duration(random.Float64() * float64(whole)))
		if i%2 == 0 {
			_ = run.cmd.Process.Kill()
		} else {
			must(t, syscall.Kill(daemon, syscall.SIGKILL))
		}
		run.wait()
		noProcessWith(t, marker)

		out := filepath.Join(s.dir, "out")
		s.ok("run", "-o", out)
		if ends, _ := os.ReadFile(filepath.Join(out, "use", "ends")); string(ends) != fmt.Sprintf("round %d\nround %d\n20002\n", i, i) {
			t.Fatalf("round %d gave %q", i, ends)
		}
		if lines := strings.Count(s.ok("logs", "make"), "\n"); lines != 20000 {
			t.Fatalf("round %d has a log of %d lines", i, lines)
		}
		s.ok("doctor")
	}
}

func TestForegroundDaemonEndsWithItsCommand(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.pipeline("  job: {reuse: false, run: 'true'}\n")
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		serve := s.start("daemon", "serve").says("listening on")
		s.ok("run")
		must(t, serve.cmd.Process.Signal(signal))
		// The daemon holds the other end of standard error until it is gone.
		if code := serve.wait(); signal == syscall.SIGTERM && code != 0 {
			t.Errorf("the exit code is %d", code)
		}
		s.start("daemon", "status").exits(1)
	}
}

func TestDaemonEndsWhenItsHomeIsDeleted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	serve := s.start("daemon", "serve").says("listening on")
	must(t, os.Remove(filepath.Join(s.home(), "daemon", "ingot.sock")))
	serve.exits(0)
}

func TestDaemonKeepsToTheDiskBudget(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.env = append(s.env, "INGOT_DISK_BUDGET=60MB")
	s.pipeline("  job:\n    caches: {warm: /warm}\n    run: echo >> /warm/runs; echo run $(wc -l < /warm/runs); head -c 10000000 /dev/urandom > blob\n    artifacts: blob\n")
	for i := 1; i <= 6; i++ {
		s.write("input", fmt.Sprint(i))
		s.start("run").exits(0).says(fmt.Sprintf("| run %d\n", i))
	}
	// The budget leaves out the daemon's reserve and databases.
	const limit = 60e6 + 12e6
	eventually(t, func() error {
		if used := diskUsage(s.home()); used > limit {
			return fmt.Errorf("the home takes %d bytes", used)
		}
		return nil
	})
	s.start("run").exits(0).says("1 cached")
}

func diskUsage(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				total += info.Sys().(*syscall.Stat_t).Blocks * 512
			}
		}
		return nil
	})
	return total
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	needRoot(t)
	s := newSite(t)
	s.pipeline(`  step: {run: cat /dev/zero > huge}
  artifact: {run: head -c 40000000 /dev/zero > big, artifacts: big}
  log: {run: yes}
  small: {run: 'true'}
`)
	// The small disk exists only in this shell's mount namespace.
	cmd := s.command()
	cmd.Path = program(t, "unshare")
	cmd.Args = []string{"unshare", "--mount", "sh", "-ec", `
		mount -t tmpfs -o size=80m small "$INGOT_HOME"
		trap 'ingot daemon stop >&2' EXIT
		ingot image import small:1 "$0" >&2
		for job in step artifact log; do
			ingot run $job --progress quiet 2>../stderr && code=0 || code=$?
			cat ../stderr >&2
			echo "$job $code $(grep -c '^ingot: ' ../stderr) $(grep -c '^ingot: the disk .* is full' ../stderr) $(grep -c 'fix: run .ingot cache prune' ../stderr)"
			[ $job != step ] || ingot daemon stop >&2
			ingot cache prune --all >&2
			ingot run small >&2
		done`, smallRoot(t)}
	run := launch(t, cmd).exits(0)
	if got, want := run.stdout.String(), "step 3 1 1 1\nartifact 3 1 1 1\nlog 3 1 1 1\n"; got != want {
		t.Errorf("job, exit code, messages, causes and fixes are:\n%s\nwant:\n%s\n%s", got, want, run.stderr.String())
	}
}
