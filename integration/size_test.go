package integration

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// TestLargeLogsAndArtifactsPassWhole goes beyond BuildKit's own limits, which are 2 MiB for a log and 16 MiB for a
// message. The benchmarks go on to gigabytes.
func TestLargeLogsAndArtifactsPassWhole(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	env.writePipeline(`  make:
    run: seq 3000000 | tee numbers; mkdir many; for i in $(seq 2000); do echo $i > many/$i; done
    artifacts: [numbers, many]
  use: {needs: make, run: "sha256sum numbers; cat many/* | wc -l"}
`)
	var want strings.Builder
	for i := 1; i <= 3_000_000; i++ {
		fmt.Fprintln(&want, i)
	}
	out := filepath.Join(env.dir, "out")
	run := env.start("run", "-o", out).
		exits(0).waitFor(fmt.Sprintf("%x  numbers\nuse  | 2000\n", sha256.Sum256([]byte(want.String()))))
	if lines := strings.Count(run.stderr.String(), "make | "); lines != 3_000_000 {
		t.Errorf("the display has %d lines", lines)
	}
	if env.mustRun("logs", "make") != want.String() {
		t.Error("the stored log differs")
	}
	numbers, _ := os.ReadFile(filepath.Join(out, "make", "numbers"))
	if string(numbers) != want.String() {
		t.Error("the artifact differs")
	}
}

func TestAJobOfTheMostSteps(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	// A change of user and new files each add a layer of their own.
	jobs := "  long:\n    steps:\n"
	for i := 1; i <= 128; i++ {
		env.write(fmt.Sprint("file", i), "x\n")
		jobs += fmt.Sprintf("      - {inputs: file%d, user: '%d', run: echo files $(cat file* | wc -l)}\n", i, 1000+i%2)
	}
	env.writePipeline(jobs)
	env.start("run").exits(0).waitFor("files 128")
}
