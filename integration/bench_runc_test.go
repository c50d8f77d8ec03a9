package integration

import (
	"crypto/rand"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// bareRunc returns a function that times one container with small:1's files, which runs a trivial step. Only the
// command and the terminal differ from `runc spec`.
func bareRunc(b *testing.B) func() seconds {
	runc := program(b, "runc")
	bundle := b.TempDir()
	// The root filesystem is a copy, as runc adds its mount points to it.
	timeCommand(b, exec.Command("cp", "-a", smallRoot(b), filepath.Join(bundle, "rootfs")))
	timeCommand(b, exec.Command(runc, "spec", "--bundle", bundle))
	file := filepath.Join(bundle, "config.json")
	spec := decode[map[string]any](b, contentOf(b, file))
	process := spec["process"].(map[string]any)
	process["terminal"] = false
	process["args"] = []string{"sh", "-c", "echo bare"}
	text, err := json.Marshal(spec)
	must(b, err)
	must(b, os.WriteFile(file, text, 0o644))

	return func() seconds {
		took, stdout, _ := timeCommand(b,
			exec.Command(runc, "--root", filepath.Join(bundle, "state"), "run", "--bundle", bundle, rand.Text()))
		if stdout != "bare\n" {
			b.Fatalf("runc printed %q", stdout)
		}
		return took
	}
}

// BenchmarkOneMoreStep compares what each further step adds to a job with the time of a bare container.
func BenchmarkOneMoreStep(b *testing.B) {
	const work, other, more = "One more step in a job", "`runc run`", 40
	env := newBenchEnv(b)
	env.writePipeline("  short: " + trivialSteps(1, "short") + "  long: " + trivialSteps(1+more, "long"))
	env.mustRun("run", "short")
	slope := func() seconds {
		short, _ := env.timeExecuted(1, "--no-cache", "short")
		long, _ := env.timeExecuted(1+more, "--no-cache", "long")
		return (long - short) / more
	}
	if os.Geteuid() != 0 {
		skippedRow(work, median(5, slope), other, errNotRoot).print()
		return
	}
	container := bareRunc(b)
	container()
	// The slope is a mean over many steps, so the container's time is a mean too.
	times := medians(5, slope, func() (mean seconds) {
		for range more {
			mean += container() / more
		}
		return mean
	})
	compare(work, times[0], other, times[1]).atMost(2.2).print()
}
