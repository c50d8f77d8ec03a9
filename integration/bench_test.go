package integration

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// The benchmarks time whole commands, and print rows of one table in place of
// ns/op. They fail if a command does the wrong work, and never for a figure.
// This file has the means of measuring; docs/performance.md has the method.

var mostRounds = flag.Int("rounds", 0, "take each median of a benchmark over at most this many rounds")

// deleteScript is a script that deletes most of a folder, many files at a time. Deleting them one by one takes minutes
// on a filesystem that waits for the disk to discard each.
const deleteScript = `
find "$0" -type f -print0 | xargs -0 -P 32 -n 500 rm -f
find "$0" -depth -mindepth 1 -type d -print0 | xargs -0 -P 32 -n 100 rmdir`

// newBenchEnv returns an environment for a benchmark, which is quick to delete however many files it has.
func newBenchEnv(b *testing.B) (env *testEnv) {
	b.ReportMetric(0, "ns/op")
	// Clean-ups run in reverse, so the sweep comes after the daemon's end and before TempDir's own removal.
	b.TempDir()
	b.Cleanup(func() {
		if env != nil {
			_ = exec.Command("sh", "-c", deleteScript, env.dir).Run()
		}
	})
	return newTestEnv(b)
}

// medians returns the median figure of each contender. It calls every contender once in each round, so that a change
// in the machine's load hits all alike.
func medians[F figure](rounds int, contenders ...func() F) []F {
	if *mostRounds > 0 {
		rounds = min(rounds, *mostRounds)
	}
	samples := make([][]F, len(contenders))
	for range rounds {
		for i, once := range contenders {
			samples[i] = append(samples[i], once())
		}
	}
	middles := make([]F, len(samples))
	for i, all := range samples {
		slices.Sort(all)
		middles[i] = (all[(rounds-1)/2] + all[rounds/2]) / 2
	}
	return middles
}

// median returns the median figure of several calls.
func median[F figure](rounds int, once func() F) F { return medians(rounds, once)[0] }

// timed returns how long the work takes.
func timed(work func()) seconds {
	began := time.Now()
	work()
	return seconds(time.Since(began).Seconds())
}

// timeCommand times a command that must pass. It returns the output of the streams that the caller has not set.
func timeCommand(t testing.TB, cmd *exec.Cmd) (took seconds, stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	if cmd.Stdout == nil {
		cmd.Stdout = &out
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &errs
	}
	cmd.WaitDelay = hangTimeout
	var err error
	took = timed(func() {
		err = cmd.Start()
		if err != nil {
			return
		}
		// The time-out of go test does not cover benchmarks.
		watchdog := time.AfterFunc(10*hangTimeout, func() { _ = cmd.Process.Kill() })
		defer watchdog.Stop()
		err = cmd.Wait()
	})
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, &out, &errs)
	}
	return took, out.String(), errs.String()
}

// timeAndMemory returns the time and the peak memory of a command, and discards its output. It asks GNU time, as
// Linux counts this process's own peak towards that of its children.
func timeAndMemory(t testing.TB, cmd *exec.Cmd) (seconds, megabytes) {
	t.Helper()
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	must(t, err)
	defer null.Close()
	file := filepath.Join(t.TempDir(), "peak")
	wrapped := exec.Command(program(t, "time"), slices.Concat([]string{"-f", "%M", "-o", file}, cmd.Args)...)
	wrapped.Dir = cmd.Dir
	wrapped.Env = cmd.Env
	wrapped.Stdout = null
	wrapped.Stderr = null
	took, _, _ := timeCommand(t, wrapped)
	return took, kibibytes(t, contentOf(t, file))
}

// kibibytes converts a number of KiB, as Linux prints it.
func kibibytes(t testing.TB, text string) megabytes {
	t.Helper()
	count, err := strconv.Atoi(strings.TrimSpace(text))
	must(t, err)
	return megabytes(count) * 1024 / 1e6
}

// timeRun times an `ingot run` that must pass, and also returns its document and its standard error.
func (e *testEnv) timeRun(args ...string) (seconds, runDocument, string) {
	e.t.Helper()
	took, stdout, stderr := timeCommand(e.t, e.command(slices.Concat([]string{"run", "--json"}, args)...))
	return took, decode[runDocument](e.t, stdout), stderr
}

// timeCached times a run that must have the given number of jobs, all cached.
func (e *testEnv) timeCached(jobs int, args ...string) seconds {
	e.t.Helper()
	took, document, display := e.timeRun(args...)
	if len(document.Jobs) != jobs ||
		slices.ContainsFunc(document.Jobs, func(job jobDocument) bool { return !job.Cached }) {
		e.t.Fatalf("want %d cached jobs:\n%s", jobs, display)
	}
	return took
}

// timeExecuted times a run that must execute the given number of steps, and also returns its standard error.
func (e *testEnv) timeExecuted(steps int, args ...string) (seconds, string) {
	e.t.Helper()
	took, document, display := e.timeRun(args...)
	executed := 0
	for _, job := range document.Jobs {
		for _, step := range job.Steps {
			if !job.Cached && outcomeLabel(step.Status, step.Cached) == "ran" {
				executed++
			}
		}
	}
	if executed != steps {
		e.t.Fatalf("%d steps were executed, want %d:\n%s", executed, steps, display)
	}
	e.awaitQuiet()
	return took, display
}

// awaitQuiet waits while the daemon tidies up after a run, which would slow the next contender.
func (e *testEnv) awaitQuiet() {
	e.t.Helper()
	stat := fmt.Sprintf("/proc/%d/stat", e.daemonPID())
	// ticks returns the processor time that the daemon has used, in user and kernel mode.
	ticks := func() (sum int) {
		for _, field := range strings.Fields(contentOf(e.t, stat))[13:15] {
			count, _ := strconv.Atoi(field)
			sum += count
		}
		return sum
	}
	deadline := time.Now().Add(hangTimeout)
	for time.Now().Before(deadline) {
		before := ticks()
		// The daemon starts to tidy up half a second after a run.
		time.Sleep(600 * time.Millisecond)
		if ticks()-before <= 2 {
			return
		}
	}
}

// trivialSteps returns a job in YAML with count steps. Jobs that are made with different words share no step.
func trivialSteps(count int, word string) string {
	steps := make([]string, count)
	for i := range steps {
		steps[i] = fmt.Sprintf("echo %s %d", word, i)
	}
	return "{steps: [" + strings.Join(steps, ", ") + "]}\n"
}
