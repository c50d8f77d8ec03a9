package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// BenchmarkSigning measures what signing adds to each job. It runs the same jobs in two scopes of one home, and
// signs the runs of one scope.
func BenchmarkSigning(b *testing.B) {
	const jobs = 50
	env := newBenchEnv(b)
	var pipeline strings.Builder
	for i := range jobs {
		fmt.Fprintf(&pipeline, "  job%d: {inputs: [], network: none, run: echo %[1]d > out, artifacts: out}\n", i)
	}
	env.writePipeline(pipeline.String())
	env.runTool("git", "init")
	env.runTool("git", "add", ".")
	env.runTool("git", "commit", "--message", "Add jobs")
	env.mustRun("key", "generate", "../ci")
	for _, c := range []struct {
		name   string
		rounds int
		args   []string
	}{{"executed", 15, []string{"--no-cache"}}, {"cached", 31, nil}} {
		timeWith := func(args ...string) func() seconds {
			return func() seconds {
				took, document, display := env.timeRun(append(args, c.args...)...)
				if document.Jobs[jobs-1].Cached != (c.args == nil) {
					b.Fatal(display)
				}
				return took
			}
		}
		took := medians(c.rounds, timeWith("--scope", "fork", "--sign-key", "../ci.key", "--evidence", "../evidence"),
			timeWith("--scope", "branch"))
		added := (took[0] - took[1]) / jobs
		row{
			work:   fmt.Sprintf("Signing, for each of %d jobs that are %s", jobs, c.name),
			ingot:  fmt.Sprintf("%.2f ms", added*1000),
			other:  fmt.Sprintf("the run: %s; unsigned: %s", took[0], took[1]),
			target: "under 5 ms",
			met:    added < 0.005,
		}.print()
	}
}

// BenchmarkLargeReport measures the memory of a signed run whose job has a very large JUnit report.
func BenchmarkLargeReport(b *testing.B) {
	env := newBenchEnv(b)
	env.writePipeline(`  test:
    inputs: []
    run: |
      { echo '<testsuite>'; yes '<testcase classname="shop.cart" name="adds an item"><system-out>some output of the test</system-out></testcase>' | head -n 900000; echo '</testsuite>'; } > tests.xml
    reports: {junit: tests.xml}
`)
	env.mustRun("key", "generate", "../ci")
	took, peak := timeAndMemory(b, env.command("run", "--sign-key", "../ci.key", "-o", "../out"))
	requireText(b, env.mustRun("verify", "../out/test/tests.xml", "--key", "../ci.pub"), "900000 tests passed")
	info, err := os.Stat(filepath.Join(env.dir, "out", "test", "tests.xml"))
	must(b, err)
	work := fmt.Sprintf("A signed run with a JUnit report of %s: the command's memory", megabytes(info.Size())/1e6)
	result := underLimit(work, peak, 100)
	result.ingot += ", in " + took.String()
	result.print()
}
