package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// once runs a command whose output goes nowhere, and prints its time and peak memory.
func (s *site) once(work string, args ...string) {
	took, peak := timeAndMemory(s.t, s.command(args...))
	row{work: work, ingot: fmt.Sprintf("%s, %s", took, peak)}.print()
}

func BenchmarkOverlappingRunsOfFortySteps(b *testing.B) {
	s := newBenchSite(b)
	round := 0
	together := func(runs int) func() seconds {
		return func() seconds {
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
	times := medians(3, together(2), together(1))
	compare("Two overlapping runs of 40 steps", times[0], "one run", times[1]).print()
}

func BenchmarkArtifactOfTwoGiB(b *testing.B) {
	s := newBenchSite(b)
	s.pipeline(`  make: {run: "head -c 1048576 /dev/urandom > part; for i in $(seq 2048); do cat part; done > big; md5sum big > sum", artifacts: [big, sum]}
  use: {needs: make, run: 'test "$(md5sum big)" = "$(cat sum)"'}
`)
	out := filepath.Join(s.dir, "out")
	s.once("A 2 GiB artifact: made and stored", "run", "make")
	s.once("A 2 GiB artifact: used by another job", "run", "use")
	s.once("A 2 GiB artifact: written out with `-o`", "run", "make", "-o", out)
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
	s := newBenchSite(b)
	s.env = append(s.env, "TOKEN=a-secret-to-look-for")
	s.pipeline(fmt.Sprintf("  loud: {run: 'yes a line of ordinary length, as a compiler or a test runner would print it | head -c %d'}\n", size))
	s.once("A 200 MiB log, with a secret to mask", "run", "--no-cache", "--secret", "TOKEN")
	s.once("A 200 MiB log", "run", "--no-cache")
	s.once("A 200 MiB log, from the cache", "run")

	var printed counter
	cmd := s.command("logs", "loud")
	cmd.Stdout = &printed
	launch(b, cmd).exits(0)
	if printed != size {
		b.Fatalf("the log has %d bytes", printed)
	}
}

func BenchmarkInterrupt(b *testing.B) {
	s := newBenchSite(b)
	marker := endless(s)
	stop := func(run *running) seconds {
		return timed(func() {
			must(b, run.cmd.Process.Signal(os.Interrupt))
			run.exits(130)
			noProcessWith(b, marker)
		})
	}
	alone("From a second interrupt until no process is left, of a step that ignores TERM", median(9, func() seconds {
		run := s.start("run", "endless").says("begun\n")
		must(b, run.cmd.Process.Signal(os.Interrupt))
		return stop(run.says("stopping"))
	})).print()
	s.pipeline("  willing: {run: 'echo begun; sleep 9999; : " + marker + "'}\n")
	alone("From an interrupt until no process is left", median(9, func() seconds {
		return stop(s.start("run").says("begun\n"))
	})).print()
}

func BenchmarkCheckOfAThousandJobs(b *testing.B) {
	s := newBenchSite(b)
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
	_, peak := timeAndMemory(b, s.command("check"))
	r := alone("`ingot check` of 1,000 jobs from a template",
		median(9, func() seconds { return timed(func() { s.ok("check") }) }))
	r.ingot += ", " + peak.String()
	r.print()
}

func BenchmarkRefusingBadInput(b *testing.B) {
	s := newBenchSite(b)
	const head, ten = "defaults: {image: a, run: b}\n", "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]"
	bomb := "x-0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("x-%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	for _, bad := range []struct{ name, text, message string }{
		{"aliases that multiply", bomb, "aliases expand"},
		{"a file that includes itself", "include: ingot.yml", "include each other"},
		{"a template that uses itself", "templates: {t: {uses: t}}\njobs: {a: {uses: t}}", "use each other"},
		{
			"a matrix of 10,000",
			head + fmt.Sprintf("jobs: {a: {matrix: {A: %[1]s, B: %[1]s, C: %[1]s, D: %[1]s}}}", ten), "instances",
		},
		{
			"an expression of a billion operations",
			head + "jobs: {a: {if: '" + strings.Repeat(ten+".all(x, ", 9) + "true" + strings.Repeat(")", 9) + "'}}",
			"too costly",
		},
	} {
		s.write("ingot.yml", bad.text)
		s.start("check").exits(2).says(bad.message)
		alone("Refusing "+bad.name, median(9, func() seconds { return timed(func() { s.start("check").exits(2) }) })).
			print()
	}
}
