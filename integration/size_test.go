package integration

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// BuildKit's own limits are 2 MiB for a log and 16 MiB for a message. The
// benchmarks go on to gigabytes.
func TestLargeLogsAndArtifactsPassWhole(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.pipeline(`  make:
    run: seq 3000000 | tee numbers; mkdir many; for i in $(seq 2000); do echo $i > many/$i; done
    artifacts: [numbers, many]
  use: {needs: make, run: "sha256sum numbers; cat many/* | wc -l"}
`)
	var want strings.Builder
	for i := 1; i <= 3_000_000; i++ {
		fmt.Fprintln(&want, i)
	}
	out := filepath.Join(s.dir, "out")
	run := s.start("run", "-o", out).
		exits(0).says(fmt.Sprintf("%x  numbers\nuse  | 2000\n", sha256.Sum256([]byte(want.String()))))
	if lines := strings.Count(run.stderr.String(), "make | "); lines != 3_000_000 {
		t.Errorf("the display has %d lines", lines)
	}
	if s.ok("logs", "make") != want.String() {
		t.Error("the stored log differs")
	}
	if numbers, _ := os.ReadFile(filepath.Join(out, "make", "numbers")); string(numbers) != want.String() {
		t.Error("the artifact differs")
	}
}

func TestAJobOfTheMostSteps(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	// A change of user and new files each add a layer of their own.
	jobs := "  long:\n    steps:\n"
	for i := 1; i <= 128; i++ {
		s.write(fmt.Sprint("file", i), "x\n")
		jobs += fmt.Sprintf("      - {inputs: file%d, user: '%d', run: echo files $(cat file* | wc -l)}\n", i, 1000+i%2)
	}
	s.pipeline(jobs)
	s.start("run").exits(0).says("files 128")
}
