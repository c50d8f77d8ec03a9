package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// BenchmarkSharedCache runs Ingot's own pipeline in three empty homes, with a registry between them.
func BenchmarkSharedCache(b *testing.B) {
	cold := newBenchEnv(b)
	root := filepath.Join(cold.dir, "rootfs")
	prepare := exec.Command("../scripts/bench-self", cold.project, root, filepath.Join(cold.dir, "unused"))
	prepare.Env = slices.Concat(os.Environ(), []string{"CGO_ENABLED=0", "GOFLAGS=-trimpath -buildvcs=false"})
	timeCommand(b, prepare)
	cold.runTool("git", "init")
	registry, stop := startRegistry(b, filepath.Join(cold.dir, "registry"), false)
	b.Cleanup(stop)
	homes := []*testEnv{cold, newBenchEnv(b), newBenchEnv(b)}
	for _, s := range homes {
		s.project = cold.project
		s.vars = append(s.vars, "INGOT_SCOPE=branch")
		s.mustRun("image", "import", "golang:1.26", root,
			"--env", "PATH=/usr/local/go/bin:/usr/bin:/bin", "--env", "GOPATH=/go", "--env", "GOTOOLCHAIN=local",
			"--env", "GOPROXY=file:///modules")
	}
	sharing := []string{"--shared-cache", "oci://" + registry.host + "/cache"}

	// The cold build has no cache to wait for. The run after it uploads.
	coldBuild, _, _ := cold.timeRun("build")
	_, _, display := cold.timeRun(sharing...)
	if strings.Contains(display, "warning:") {
		b.Fatal(display)
	}
	cold.mustRun("daemon", "stop")
	plainRow("Ingot's own pipeline in an empty home, from a shared cache: nothing executed",
		homes[1].timeCached(3, sharing...)).print()

	const file = "cmd/ingot/main.go"
	cold.write(file, fmt.Sprintf("%s\nfunc init() { println(1) }\n", cold.read(file)))
	warmBuild, document, display := homes[2].timeRun(append(sharing, "build")...)
	job := document.Jobs[0]
	if job.Cached || !job.Steps[0].Cached || strings.Contains(display, "warning:") {
		b.Fatal(display)
	}
	b.Log(display)
	compare("Ingot's own build in an empty home, after a one-line edit, transfers included", warmBuild,
		"without the shared cache", coldBuild).fasterBy(3).print()
}
