package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// BenchmarkSigning runs the same jobs in two scopes of one home, of which one is signed.
func BenchmarkSigning(b *testing.B) {
	const jobs = 50
	s := newBenchSite(b)
	var pipeline strings.Builder
	for i := range jobs {
		fmt.Fprintf(&pipeline, "  job%d: {inputs: [], network: none, run: echo %[1]d > out, artifacts: out}\n", i)
	}
	s.pipeline(pipeline.String())
	s.runTool("git", "init")
	s.runTool("git", "add", ".")
	s.runTool("git", "commit", "--message", "Add jobs")
	s.ok("key", "generate", "../ci")
	for _, c := range []struct {
		name   string
		rounds int
		args   []string
	}{{"executed", 15, []string{"--no-cache"}}, {"cached", 31, nil}} {
		timeWith := func(args ...string) func() seconds {
			return func() seconds {
				took, document, display := s.timeRun(append(args, c.args...)...)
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

func BenchmarkLargeReport(b *testing.B) {
	s := newBenchSite(b)
	s.pipeline(`  test:
    inputs: []
    run: |
      { echo '<testsuite>'; yes '<testcase classname="shop.cart" name="adds an item"><system-out>some output of the test</system-out></testcase>' | head -n 900000; echo '</testsuite>'; } > tests.xml
    reports: {junit: tests.xml}
`)
	s.ok("key", "generate", "../ci")
	took, peak := timeAndMemory(b, s.command("run", "--sign-key", "../ci.key", "-o", "../out"))
	requireText(b, s.ok("verify", "../out/test/tests.xml", "--key", "../ci.pub"), "900000 tests passed")
	info, err := os.Stat(filepath.Join(s.dir, "out", "test", "tests.xml"))
	must(b, err)
	r := under(fmt.Sprintf("A signed run with a JUnit report of %s: the command's memory", megabytes(info.Size())/1e6),
		peak, 100)
	r.ingot += ", in " + took.String()
	r.print()
}
