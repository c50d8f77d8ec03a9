package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// These benchmarks time whole commands. Each reports its own figures, in
// place of ns/op; docs/performance.md has the method.

func median(rounds int, once func() time.Duration) time.Duration {
	times := make([]time.Duration, rounds)
	for i := range times {
		times[i] = once()
	}
	slices.Sort(times)
	return times[rounds/2]
}

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

func reportTime(b *testing.B, name string, took time.Duration) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(took.Microseconds())/1000, name+"-ms")
}

// measure runs a command whose output goes nowhere, and reports its time and peak memory.
func measure(b *testing.B, s *site, name string, args ...string) {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	must(b, err)
	defer null.Close()
	cmd := s.command(args...)
	cmd.Stdout, cmd.Stderr = null, null
	reportTime(b, name, timed(func() { launch(b, cmd).exits(0) }))
	b.ReportMetric(float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)*1024/1e6, name+"-MB")
}

func trivialSteps(count int, word string) string {
	steps := make([]string, count)
	for i := range steps {
		steps[i] = fmt.Sprintf("echo %s %d", word, i)
	}
	return "{steps: [" + strings.Join(steps, ", ") + "]}\n"
}

func BenchmarkTenJobsOfFiveSteps(b *testing.B) {
	s := newSite(b)
	var jobs strings.Builder
	for i := range 10 {
		fmt.Fprintf(&jobs, "  job%d: %s", i, trivialSteps(5, fmt.Sprint("job", i)))
	}
	s.pipeline(jobs.String())
	s.ok("run")
	reportTime(b, "executed", median(5, func() time.Duration { return timed(func() { s.ok("run", "--no-cache") }) }))
	reportTime(b, "cached", median(21, func() time.Duration { return timed(func() { s.ok("run") }) }))
}

func BenchmarkOverlappingRunsOfFortySteps(b *testing.B) {
	s := newSite(b)
	round := 0
	together := func(runs int) func() time.Duration {
		return func() time.Duration {
			round++
			s.pipeline("  long: " + trivialSteps(40, fmt.Sprint("round", round)))
			return timed(func() {
				started := make([]*running, runs)
				for i := range started {
					started[i] = s.start("run")
				}
				for _, run := range started {
					run.exits(0)
				}
			})
		}
	}
	together(1)()
	one, two := median(5, together(1)), median(5, together(2))
	reportTime(b, "one", one)
	reportTime(b, "two", two)
	b.ReportMetric(float64(two)/float64(one), "ratio")
}

func BenchmarkArtifactOfTwoGiB(b *testing.B) {
	s := newSite(b)
	s.pipeline(`  make: {run: "head -c 1048576 /dev/urandom > part; for i in $(seq 2048); do cat part; done > big; md5sum big > sum", artifacts: [big, sum]}
  use: {needs: make, run: 'test "$(md5sum big)" = "$(cat sum)"'}
`)
	out := filepath.Join(s.dir, "out")
	measure(b, s, "make", "run", "make")
	measure(b, s, "use", "run", "use")
	measure(b, s, "deliver", "run", "make", "-o", out)
	if info, err := os.Stat(filepath.Join(out, "make", "big")); err != nil || info.Size() != 2<<30 {
		b.Fatalf("the artifact is %v, %v", info, err)
	}
}

// counter counts what is written to it.
type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

func BenchmarkLogOf200MiB(b *testing.B) {
	const size = 200 << 20
	s := newSite(b)
	s.env = append(s.env, "TOKEN=a-secret-to-look-for")
	s.pipeline(fmt.Sprintf("  loud: {run: 'yes a line of ordinary length, as a compiler or a test runner would print it | head -c %d'}\n", size))
	measure(b, s, "masked", "run", "--no-cache", "--secret", "TOKEN")
	measure(b, s, "executed", "run", "--no-cache")
	measure(b, s, "cached", "run")

	var printed counter
	cmd := s.command("logs", "loud")
	cmd.Stdout = &printed
	if launch(b, cmd).exits(0); printed != size {
		b.Fatalf("the log has %d bytes", printed)
	}
}

func BenchmarkInterrupt(b *testing.B) {
	s := newSite(b)
	marker := endless(s)
	reportTime(b, "stopped", median(9, func() time.Duration {
		run := s.start("run", "endless").says("begun\n")
		return timed(func() {
			must(b, run.cmd.Process.Signal(os.Interrupt))
			run.exits(130)
			noProcessWith(b, marker)
		})
	}))
}

func BenchmarkCheckOfAThousandJobs(b *testing.B) {
	s := newSite(b)
	text := `params: {channel: {default: beta}}
stages: [s0, s1, s2, s3]
templates:
  service:
    params: {name: {}}
    image: small:1
    env: {NAME: "${{ args.name }}", CHANNEL: "${{ params.channel }}"}
    steps: [make deps, make build, make test]
jobs:
`
	for i := range 1000 {
		text += fmt.Sprintf("  job%d: {uses: service, with: {name: n%d}, stage: s%d, if: 'git.branch == \"b%d\" || changed(\"n%d/**\")'}\n", i, i, i/250, i, i)
	}
	s.write("ingot.yml", text)
	measure(b, s, "check", "check")
	reportTime(b, "check", median(9, func() time.Duration { return timed(func() { s.ok("check") }) }))
}

func BenchmarkRefusingBadInput(b *testing.B) {
	s := newSite(b)
	const head, ten = "defaults: {image: a, run: b}\n", "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]"
	bomb := "x-0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("x-%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	for name, text := range map[string]string{
		"aliases":    bomb,
		"include":    "include: ingot.yml",
		"template":   "templates: {t: {uses: t}}\njobs: {a: {uses: t}}",
		"matrix":     head + fmt.Sprintf("jobs: {a: {matrix: {A: %[1]s, B: %[1]s, C: %[1]s, D: %[1]s}}}", ten),
		"expression": head + "jobs: {a: {if: '" + strings.Repeat(ten+".all(x, ", 9) + "true" + strings.Repeat(")", 9) + "'}}",
	} {
		s.write("ingot.yml", text)
		reportTime(b, name, median(9, func() time.Duration { return timed(func() { s.start("check").exits(2) }) }))
	}
}
