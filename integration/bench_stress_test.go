package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// measureOnce runs a command once, discards its output, and prints a row with its time and peak memory.
func (e *testEnv) measureOnce(work string, args ...string) {
	took, peak := timeAndMemory(e.t, e.command(args...))
	row{work: work, ingot: fmt.Sprintf("%s, %s", took, peak)}.print()
}

func BenchmarkOverlappingRunsOfFortySteps(b *testing.B) {
	env := newBenchEnv(b)
	round := 0
	together := func(runs int) func() seconds {
		return func() seconds {
			round++
			env.writePipeline("  long: " + trivialSteps(40, fmt.Sprint("round", round)))
			return timed(func() {
				started := make([]*process, runs)
				for i := range started {
					started[i] = env.start("run")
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
	env := newBenchEnv(b)
	env.writePipeline(`  make: {run: "head -c 1048576 /dev/urandom > part; for i in $(seq 2048); do cat part; done > big; md5sum big > sum", artifacts: [big, sum]}
  use: {needs: make, run: 'test "$(md5sum big)" = "$(cat sum)"'}
`)
	out := filepath.Join(env.dir, "out")
	env.measureOnce("A 2 GiB artifact: made and stored", "run", "make")
	env.measureOnce("A 2 GiB artifact: used by another job", "run", "use")
	env.measureOnce("A 2 GiB artifact: written out with `-o`", "run", "make", "-o", out)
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
	env := newBenchEnv(b)
	env.vars = append(env.vars, "TOKEN=a-secret-to-look-for")
	env.writePipeline(fmt.Sprintf("  loud: {run: 'yes a line of ordinary length, "+
		"as a compiler or a test runner would print it | head -c %d'}\n", size))
	env.measureOnce("A 200 MiB log, with a secret to mask", "run", "--no-cache", "--secret", "TOKEN")
	env.measureOnce("A 200 MiB log", "run", "--no-cache")
	env.measureOnce("A 200 MiB log, from the cache", "run")

	var printed counter
	cmd := env.command("logs", "loud")
	cmd.Stdout = &printed
	startProcess(b, cmd).exits(0)
	if printed != size {
		b.Fatalf("the log has %d bytes", printed)
	}
}

// BenchmarkInterrupt measures the time from an interrupt until no process of the step is left.
func BenchmarkInterrupt(b *testing.B) {
	env := newBenchEnv(b)
	marker := writeEndlessJob(env)
	stop := func(run *process) seconds {
		return timed(func() {
			must(b, run.cmd.Process.Signal(os.Interrupt))
			run.exits(130)
			awaitNoProcess(b, marker)
		})
	}
	plainRow("From a second interrupt until no process is left, of a step that ignores TERM", median(9, func() seconds {
		run := env.start("run", "endless").waitFor("begun\n")
		must(b, run.cmd.Process.Signal(os.Interrupt))
		return stop(run.waitFor("stopping"))
	})).print()
	env.writePipeline("  willing: {run: 'echo begun; sleep 9999; : " + marker + "'}\n")
	plainRow("From an interrupt until no process is left", median(9, func() seconds {
		return stop(env.start("run").waitFor("begun\n"))
	})).print()
}

func BenchmarkCheckOfAThousandJobs(b *testing.B) {
	env := newBenchEnv(b)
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
		const job = "  job%d: {uses: service, with: {name: n%d}, stage: s%d, " +
			`if: 'git.branch == "b%d" || changed("n%d/**")'}` + "\n"
		text += fmt.Sprintf(job, i, i, i/250, i, i)
	}
	env.write("ingot.yml", text)
	_, peak := timeAndMemory(b, env.command("check"))
	result := plainRow("`ingot check` of 1,000 jobs from a template",
		median(9, func() seconds { return timed(func() { env.mustRun("check") }) }))
	result.ingot += ", " + peak.String()
	result.print()
}

// BenchmarkRefusingBadInput times `ingot check` on pipelines that would expand or compute without end.
func BenchmarkRefusingBadInput(b *testing.B) {
	env := newBenchEnv(b)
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
		env.write("ingot.yml", bad.text)
		env.start("check").exits(2).waitFor(bad.message)
		took := median(9, func() seconds { return timed(func() { env.start("check").exits(2) }) })
		plainRow("Refusing "+bad.name, took).print()
	}
}
