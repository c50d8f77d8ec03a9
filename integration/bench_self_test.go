package integration

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// seedPipeline has the name of Ingot's own, and so fills that one's cache mount.
const seedPipeline = `name: ingot
jobs:
  seed: {image: 'small:1', caches: {build: /cache}, run: cp -R go-build/. /cache}
`

// BenchmarkOwnBuild runs the job "build" of Ingot's own pipeline, on a copy of the checkout.
func BenchmarkOwnBuild(b *testing.B) {
	s := newBenchSite(b)
	seed := filepath.Join(s.dir, "seed")
	root := filepath.Join(s.dir, "rootfs")
	hostCache := filepath.Join(seed, "go-build")
	// As in ingot.yml.
	settings := []string{"CGO_ENABLED=0", "GOFLAGS=-trimpath -buildvcs=false"}
	prepare := exec.Command("../scripts/bench-self", s.project, root, hostCache)
	prepare.Env = slices.Concat(os.Environ(), settings)
	timeCommand(b, prepare)
	s.runTool("sh", "-ec", "git init --initial-branch main; git add .; git commit --message Begin")
	s.ok("image", "import", "golang:1.26", root,
		"--env", "PATH=/usr/local/go/bin:/usr/bin:/bin", "--env", "GOPATH=/go", "--env", "GOTOOLCHAIN=local",
		"--env", "GOPROXY=file:///modules")
	must(b, os.WriteFile(filepath.Join(seed, "ingot.yml"), []byte(seedPipeline), 0o644))
	s.timeRun("-C", seed)

	const file = "cmd/ingot/main.go"
	original := s.read(file)
	edits := 0
	var digest string
	inIngot := func() seconds {
		// After an edit to a comment, the host would not even link.
		edits++
		s.write(file, fmt.Sprintf("%s\nfunc init() { println(%d) }\n", original, edits))
		took, document, display := s.timeRun("build")
		job := document.Jobs[0]
		// With -v, go names each package that it compiles.
		if edits > 1 && (!job.Steps[0].Cached || strings.Count(s.ok("logs", "build"), "\n") != 1) {
			b.Fatalf("the job did more than compile the edited package:\n%s", display)
		}
		digest = job.Artifacts[0].Digest
		s.awaitQuiet()
		return took
	}
	onHost := func() seconds {
		built := filepath.Join(s.dir, "dist", "ingot")
		cmd := s.tool("go", "build", "-v", "-o", built, "./cmd/ingot")
		cmd.Env = slices.Concat(os.Environ(), settings, []string{"GOCACHE=" + hostCache})
		took, _, compiled := timeCommand(b, cmd)
		if edits > 1 && strings.Count(compiled, "\n") != 1 {
			b.Fatalf("the host did not compile just the edited package:\n%s", compiled)
		}
		if own := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(contentOf(b, built)))); own != digest {
			b.Fatalf("the host built %s, and Ingot %s", own, digest)
		}
		return took
	}
	medians(1, inIngot, onHost) // Downloads the modules, and completes both caches.
	times := medians(5, inIngot, onHost)
	compare("Ingot's own `go build` after a one-line edit", times[0], "the host", times[1]).atMost(1.2).print()
}
