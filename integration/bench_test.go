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

// sweep deletes most of a folder, many files at a time. One by one, it takes
// minutes on a filesystem that waits for the disk to discard each.
const sweep = `
find "$0" -type f -print0 | xargs -0 -P 32 -n 500 rm -f
find "$0" -depth -mindepth 1 -type d -print0 | xargs -0 -P 32 -n 100 rmdir`

func newBenchSite(b *testing.B) (s *site) {
	b.ReportMetric(0, "ns/op")
	// In this order, the sweep comes after the daemon's end and before TempDir's own removal.
	b.TempDir()
	b.Cleanup(func() {
		if s != nil {
			_ = exec.Command("sh", "-c", sweep, s.dir).Run()
		}
	})
	return newSite(b)
}

// medians gives each contender a turn in each round, so that a change in the
// machine's load hits all alike.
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

func median[F figure](rounds int, once func() F) F { return medians(rounds, once)[0] }

func timed(work func()) seconds {
	began := time.Now()
	work()
	return seconds(time.Since(began).Seconds())
}

// timeCommand runs a command that must pass. It returns what went to those of
// its streams that the caller has not set.
func timeCommand(t testing.TB, cmd *exec.Cmd) (took seconds, stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	if cmd.Stdout == nil {
		cmd.Stdout = &out
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &errs
	}
	cmd.WaitDelay = patience
	var err error
	took = timed(func() {
		err = cmd.Start()
		if err == nil {
			// The time-out of go test does not cover benchmarks.
			defer time.AfterFunc(10*patience, func() { _ = cmd.Process.Kill() }).Stop()
			err = cmd.Wait()
		}
	})
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, &out, &errs)
	}
	return took, out.String(), errs.String()
}

// timeAndMemory also returns the peak of a command whose output goes nowhere. It
// asks GNU time, as Linux counts this process's own peak towards that of its children.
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

func contentOf(t testing.TB, file string) string {
	t.Helper()
	content, err := os.ReadFile(file)
	must(t, err)
	return string(content)
}

func kibibytes(t testing.TB, text string) megabytes {
	t.Helper()
	count, err := strconv.Atoi(strings.TrimSpace(text))
	must(t, err)
	return megabytes(count) * 1024 / 1e6
}

// tool is one of this machine's programs, to be run in the project.
func (s *site) tool(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir = s.project
	cmd.Env = s.env
	return cmd
}

func (s *site) runTool(name string, args ...string) (stdout string) {
	s.t.Helper()
	_, stdout, _ = timeCommand(s.t, s.tool(name, args...))
	return stdout
}

// timeRun times `ingot run`, and returns its result and its display.
func (s *site) timeRun(args ...string) (seconds, runDocument, string) {
	s.t.Helper()
	took, stdout, stderr := timeCommand(s.t, s.command(slices.Concat([]string{"run", "--json"}, args)...))
	return took, decode[runDocument](s.t, stdout), stderr
}

// timeCached times a run that must find so many jobs, all cached.
func (s *site) timeCached(jobs int, args ...string) seconds {
	s.t.Helper()
	took, document, display := s.timeRun(args...)
	if len(document.Jobs) != jobs ||
		slices.ContainsFunc(document.Jobs, func(job jobDocument) bool { return !job.Cached }) {
		s.t.Fatalf("want %d cached jobs:\n%s", jobs, display)
	}
	return took
}

// timeExecuted times a run that must execute so many steps, and returns its display.
func (s *site) timeExecuted(steps int, args ...string) (seconds, string) {
	s.t.Helper()
	took, document, display := s.timeRun(args...)
	executed := 0
	for _, job := range document.Jobs {
		for _, step := range job.Steps {
			if !job.Cached && fate(step.Status, step.Cached) == "ran" {
				executed++
			}
		}
	}
	if executed != steps {
		s.t.Fatalf("%d steps were executed, want %d:\n%s", executed, steps, display)
	}
	s.awaitQuiet()
	return took, display
}

// awaitQuiet waits while the daemon tidies up after a run, which would slow the next contender.
func (s *site) awaitQuiet() {
	s.t.Helper()
	stat := fmt.Sprintf("/proc/%d/stat", s.daemonPID())
	ticks := func() (sum int) {
		for _, field := range strings.Fields(contentOf(s.t, stat))[13:15] {
			count, _ := strconv.Atoi(field)
			sum += count
		}
		return sum
	}
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		before := ticks()
		// Its janitor sets to work half a second after a run.
		time.Sleep(600 * time.Millisecond)
		if ticks()-before <= 2 {
			return
		}
	}
}

// trivialSteps is a job whose steps differ from those of any other word.
func trivialSteps(count int, word string) string {
	steps := make([]string, count)
	for i := range steps {
		steps[i] = fmt.Sprintf("echo %s %d", word, i)
	}
	return "{steps: [" + strings.Join(steps, ", ") + "]}\n"
}
