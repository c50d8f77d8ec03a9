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

// writeEndlessJob writes a pipeline with a step that ignores every signal that it can. It returns a text that only the
// step's processes have in their arguments.
func writeEndlessJob(env *testEnv) (marker string) {
	marker = rand.Text()
	env.writePipeline(`  endless:
    run: |
      trap '' INT TERM HUP
      setsid sh -c 'sleep 9999; : ` + marker + `' &
      echo begun; sleep 9999
  after: {needs: endless, run: 'true'}
  quick: {run: 'true'}
`)
	return marker
}

func TestInterruptStopsTheSteps(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	marker := writeEndlessJob(env)
	run := env.start("run", "after", "--json").waitFor("begun\n")
	must(t, run.cmd.Process.Signal(os.Interrupt))
	document := run.exits(130).document()
	awaitNoProcess(t, marker)
	got := fmt.Sprint(document.Status, " ", document.Jobs[0].Status, " ", document.Jobs[1].Status)
	if got != "canceled canceled canceled" {
		t.Errorf("the run and its jobs are %s", got)
	}
	if log := env.mustRun("logs", "endless"); log != "begun\n" {
		t.Errorf("the log is %q", log)
	}
}

func TestKilledCommandLeavesNoStep(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	marker := writeEndlessJob(env)
	run := env.start("run", "endless").waitFor("begun\n")
	if runs := env.mustRun("runs"); !strings.Contains(runs, "running") {
		t.Errorf("the history is:\n%s", runs)
	}
	must(t, run.cmd.Process.Kill())
	run.wait()
	awaitNoProcess(t, marker)
	if runs := env.mustRun("runs"); !strings.Contains(runs, "lost") {
		t.Errorf("the history is:\n%s", runs)
	}
	// The step's lock is free again.
	env.start("run", "endless").waitFor("begun\n")
}

func TestKilledDaemonLeavesNothing(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	marker := writeEndlessJob(env)
	const value = "a-secret-in-a-running-step"
	env.write("ingot.yml", strings.Replace(env.read("ingot.yml"), "  endless:\n",
		"  endless:\n    secrets: [TOKEN, {name: TOKEN, file: /token}]\n", 1))
	cmd := env.command("run", "endless", "--json", "--secret", "TOKEN")
	cmd.Env = append(cmd.Environ(), "TOKEN="+value)
	run := startProcess(t, cmd).waitFor("begun\n")

	must(t, syscall.Kill(env.daemonPID(), syscall.SIGKILL))
	document := run.exits(3).waitFor("the daemon stopped during the run").document()
	if document.Status != "lost" ||
		document.Jobs[0].Status != "lost" {
		t.Errorf("the run is %+v", document)
	}
	awaitNoProcess(t, marker)
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	if strings.Contains(string(mounts), env.home()) {
		t.Errorf("mounts are left:\n%s", mounts)
	}
	if path := fileWith(env.home(), value); path != "" {
		t.Errorf("%s holds the secret", path)
	}
	env.mustRun("run", "quick")
}

// TestStateIsDroppedOnlyAfterAPowerCut checks that cache mounts outlast a killed daemon, but not a power cut, which
// may tear BuildKit's databases while they are not being flushed.
func TestStateIsDroppedOnlyAfterAPowerCut(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	env.writePipeline(`  count: {reuse: false, caches: {c: /c}, run: echo >> /c/n; echo count $(wc -l < /c/n)}
  wait: {run: echo begun; sleep 9999}
`)
	mark := filepath.Join(env.home(), "daemon", "unflushed")
	isMarked := func(want bool) {
		eventually(t, func() error {
			if _, err := os.Stat(mark); (err == nil) != want {
				return fmt.Errorf("the mark: %w", cmp.Or(err, fs.ErrExist))
			}
			return nil
		})
	}
	kill := func() {
		run := env.start("run", "wait").waitFor("begun\n")
		isMarked(true)
		must(t, syscall.Kill(env.daemonPID(), syscall.SIGKILL))
		run.exits(3)
	}
	env.start("run", "count").exits(0).waitFor("count 1")
	isMarked(false)
	kill()
	env.start("run", "count").exits(0).waitFor("count 2")
	kill()
	// A mark from another boot is what a power cut leaves behind.
	must(t, os.WriteFile(mark, []byte("another boot"), 0o600))
	env.start("run", "count").exits(0).waitFor("count 1")
}

// TestKillsAtRandomMoments checks that a kill of the command or the daemon, at any moment, leaves either a whole
// result or none.
func TestKillsAtRandomMoments(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	marker := rand.Text()
	env.writePipeline(`  make:
    caches: {state: /state}
    steps: ["cp input out; : ` + marker + `", "seq 20000 | tee -a out /state/x; cat input >> out"]
    artifacts: out
  use: {needs: make, inputs: [], run: "sed -n '1p;$p' out > ends; wc -l < out >> ends", artifacts: ends}
`)
	round := func(i int) { env.write("input", fmt.Sprintln("round", i)) }
	round(-1)
	began := time.Now()
	env.mustRun("run")
	whole := time.Since(began)

	random := mathrand.New(mathrand.NewPCG(1, 2))
	for i := range 16 {
		round(i)
		daemon := env.daemonPID()
		run := env.start("run")
		time.Sleep(time.Duration(random.Float64() * float64(whole)))
		if i%2 == 0 {
			_ = run.cmd.Process.Kill()
		} else {
			must(t, syscall.Kill(daemon, syscall.SIGKILL))
		}
		run.wait()
		awaitNoProcess(t, marker)

		out := filepath.Join(env.dir, "out")
		env.mustRun("run", "-o", out)
		ends, _ := os.ReadFile(filepath.Join(out, "use", "ends"))
		if string(ends) != fmt.Sprintf("round %d\nround %d\n20002\n", i, i) {
			t.Fatalf("round %d gave %q", i, ends)
		}
		if lines := strings.Count(env.mustRun("logs", "make"), "\n"); lines != 20000 {
			t.Fatalf("round %d has a log of %d lines", i, lines)
		}
		env.mustRun("doctor")
	}
}

func TestForegroundDaemonEndsWithItsCommand(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	env.writePipeline("  job: {reuse: false, run: 'true'}\n")
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		serve := env.start("daemon", "serve").waitFor("listening on")
		env.mustRun("run")
		must(t, serve.cmd.Process.Signal(signal))
		// The daemon holds the other end of standard error until it is gone.
		if code := serve.wait(); signal == syscall.SIGTERM && code != 0 {
			t.Errorf("the exit code is %d", code)
		}
		env.start("daemon", "status").exits(1)
	}
}

func TestDaemonEndsWhenItsHomeIsDeleted(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	serve := env.start("daemon", "serve").waitFor("listening on")
	must(t, os.Remove(filepath.Join(env.home(), "daemon", "ingot.sock")))
	serve.exits(0)
}

func TestDaemonKeepsToTheDiskBudget(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	env.vars = append(env.vars, "INGOT_DISK_BUDGET=60MB")
	env.writePipeline(`  job:
    caches: {warm: /warm}
    run: echo >> /warm/runs; echo run $(wc -l < /warm/runs); head -c 10000000 /dev/urandom > blob
    artifacts: blob
`)
	for i := 1; i <= 6; i++ {
		env.write("input", fmt.Sprint(i))
		env.start("run").exits(0).waitFor(fmt.Sprintf("| run %d\n", i))
	}
	// The budget leaves out the daemon's reserve and databases.
	const limit = 60e6 + 12e6
	eventually(t, func() error {
		if used := diskUsage(env.home()); used > limit {
			return fmt.Errorf("the home takes %d bytes", used)
		}
		return nil
	})
	env.start("run").exits(0).waitFor("1 cached")
}

// diskUsage returns the bytes that the files below dir take on disk.
func diskUsage(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // The daemon may be deleting files meanwhile.
		}
		if info, err := entry.Info(); err == nil {
			total += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return nil
	})
	return total
}

// TestFullDisk fills the home's disk with a step's files, an artifact and a log in turn. Each time, the run must end
// with one message that names the cause and the fix, and the next run must pass after a prune.
func TestFullDisk(t *testing.T) {
	t.Parallel()
	needRoot(t)
	env := newTestEnv(t)
	env.writePipeline(`  step: {run: cat /dev/zero > huge}
  artifact: {run: head -c 40000000 /dev/zero > big, artifacts: big}
  log: {run: yes}
  small: {run: 'true'}
`)
	// The small disk exists only in this shell's mount namespace.
	cmd := env.command()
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
	run := startProcess(t, cmd).exits(0)
	const want = "step 3 1 1 1\nartifact 3 1 1 1\nlog 3 1 1 1\n"
	if got := run.stdout.String(); got != want {
		t.Errorf("job, exit code, messages, causes and fixes are:\n%s\nwant:\n%s\n%s", got, want, run.stderr.String())
	}
}
