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

// seedPipeline has the same name as Ingot's own pipeline, and so fills that pipeline's cache mount.
const seedPipeline = `name: ingot
jobs:
  seed: {image: 'small:1', caches: {build: /cache}, run: cp -R go-build/. /cache}
`

// BenchmarkOwnBuild runs the job "build" of Ingot's own pipeline, on a copy of the checkout.
func BenchmarkOwnBuild(b *testing.B) {
	env := newBenchEnv(b)
	seed := filepath.Join(env.dir, "seed")
	root := filepath.Join(env.dir, "rootfs")
	hostCache := filepath.Join(seed, "go-build")
	// These settings are those of ingot.yml.
	settings := []string{"CGO_ENABLED=0", "GOFLAGS=-trimpath -buildvcs=false"}
	prepare := exec.Command("../scripts/bench-self", env.project, root, hostCache)
	prepare.Env = slices.Concat(os.Environ(), settings)
	timeCommand(b, prepare)
	env.runTool("sh", "-ec", "git init --initial-branch main; git add .; git commit --message Begin")
	env.mustRun("image", "import", "golang:1.26", root,
		"--env", "PATH=/usr/local/go/bin:/usr/bin:/bin", "--env", "GOPATH=/go", "--env", "GOTOOLCHAIN=local",
		"--env", "GOPROXY=file:///modules")
	must(b, os.WriteFile(filepath.Join(seed, "ingot.yml"), []byte(seedPipeline), 0o644))
	env.timeRun("-C", seed)

	const file = "cmd/ingot/main.go"
	original := env.read(file)
	edits := 0
	var digest string
	inIngot := func() seconds {
		// The edit changes code. After an edit to a comment, the host would not even link.
		edits++
		env.write(file, fmt.Sprintf("%s\nfunc init() { println(%d) }\n", original, edits))
		took, document, display := env.timeRun("build")
		job := document.Jobs[0]
		// With -v, go names each package that it compiles.
		if edits > 1 && (!job.Steps[0].Cached || strings.Count(env.mustRun("logs", "build"), "\n") != 1) {
			b.Fatalf("the job did more than compile the edited package:\n%s", display)
		}
		digest = job.Artifacts[0].Digest
		env.awaitQuiet()
		return took
	}
	onHost := func() seconds {
		built := filepath.Join(env.dir, "dist", "ingot")
		cmd := env.tool("go", "build", "-v", "-o", built, "./cmd/ingot")
		cmd.Env = slices.Concat(os.Environ(), settings, []string{"GOCACHE=" + hostCache})
		took, _, compiled := timeCommand(b, cmd)
		if edits > 1 && strings.Count(compiled, "\n") != 1 {
			b.Fatalf("the host did not compile just the edited package:\n%s", compiled)
		}
		own := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(contentOf(b, built))))
		if own != digest {
			b.Fatalf("the host built %s, and Ingot %s", own, digest)
		}
		return took
	}
	medians(1, inIngot, onHost) // This round downloads the modules, and completes both caches.
	times := medians(5, inIngot, onHost)
	compare("Ingot's own `go build` after a one-line edit", times[0], "the host", times[1]).atMost(1.2).print()
}
