package integration

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestOverlappingRunsExecuteEachStepOnce(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	barrier := newBarrier(env)
	jobs := `  long:
    downloads: host.ingot.internal
    caches: {count: /count}
    steps:
      - ` + barrier.command() + "\n"
	for i := 2; i <= 40; i++ {
		jobs += fmt.Sprintf("      - mkdir /count/%d; echo step %d\n", i, i)
	}
	env.writePipeline(jobs)

	first := env.start("run")
	barrier.awaitArrivals(t, 1)
	second := env.start("run").waitFor("waiting for another job that is running the same step")
	barrier.open()
	// A second execution of any step would fail in mkdir.
	first.exits(0).waitFor("step 40")
	second.exits(0).waitFor("step 2\n").waitFor("step 40")
}

func TestOverlappingRunsUseTheirOwnSecrets(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	barrier := newBarrier(env)
	env.writePipeline(`  deploy:
    secrets: TOKEN
    run: ` + barrier.command() + `; printf %s "$TOKEN" | sha256sum
`)
	runs := map[string]*process{}
	for _, token := range []string{"token-of-the-first", "token-of-the-second"} {
		cmd := env.command("run", "--secret", "TOKEN")
		cmd.Env = append(cmd.Environ(), "TOKEN="+token)
		runs[token] = startProcess(t, cmd)
	}
	barrier.awaitArrivals(t, 2)
	barrier.open()
	for token, run := range runs {
		run.exits(0).waitFor(fmt.Sprintf("%x", sha256.Sum256([]byte(token))))
	}
}

func TestOverlappingRunsOfOtherSourceDoNotShareOutputs(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	barrier := newBarrier(env)
	env.writePipeline(`  build:
    caches: {out: /out}
    run: cp input /out/; ` + barrier.command() + `; echo built $(cat /out/input)
`)
	env.write("input", "first")
	first := env.start("run")
	barrier.awaitArrivals(t, 1)
	env.write("input", "second")
	second := env.start("run")
	barrier.awaitArrivals(t, 2)
	barrier.open()
	first.exits(0).waitFor("built first")
	second.exits(0).waitFor("built second")
}

func TestEditDuringARunDoesNotReachIt(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	barrier := newBarrier(env)
	env.writePipeline(`  early: {inputs: [], run: '` + barrier.command() + `'}
  late: {needs: early, run: echo saw $(cat input)}
`)
	env.write("input", "before")
	run := env.start("run")
	barrier.awaitArrivals(t, 1)
	env.write("input", "after")
	barrier.open()
	run.exits(0).waitFor("saw before")
	env.start("run").exits(0).waitFor("saw after")
}

func TestRacingCommandsStartOneDaemon(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	env.writePipeline("  job: {reuse: false, run: 'true'}\n")
	var runs []*process
	for range 6 {
		runs = append(runs, env.start("run"))
	}
	for _, run := range runs {
		run.exits(0)
	}
	log, err := os.ReadFile(filepath.Join(env.home(), "daemon", "daemon.log"))
	must(t, err)
	if starts := strings.Count(string(log), "daemon started"); starts != 1 {
		t.Errorf("%d daemons started", starts)
	}
}

func TestAnotherVersionReplacesTheDaemonOnceItIsIdle(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	barrier := newBarrier(env)
	env.writePipeline("  busy: {reuse: true, run: '" + barrier.command() + "'}\n  quick: {run: 'true'}\n")
	other := func(args ...string) *process {
		cmd := env.command(args...)
		cmd.Path = otherBinary(t)
		return startProcess(t, cmd)
	}
	// The other binary is built before any run waits for it.
	otherBinary(t)
	busy := env.start("run", "busy")
	barrier.awaitArrivals(t, 1)
	old := env.daemonPID()
	newer := other("run", "quick").waitFor("waiting for the daemon of ingot")
	barrier.open()
	busy.exits(0)
	newer.exits(0)
	status := env.mustRun("daemon", "status")
	if env.daemonPID() == old || !strings.Contains(status, "v999.0.0-other") {
		t.Errorf("the daemon was not replaced:\n%s", status)
	}
	// The version of ingot is in no key, so the results of the old daemon still count.
	other("run").exits(0).waitFor("2 cached")
}

func TestAMountThatIsBeingMeasuredStaysWarm(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	env.writePipeline(`  fill: {caches: {c: /c}, run: cd /c; seq 10000 | xargs touch}
  use: {caches: {c: /c}, reuse: false, run: test -e /c/1}
`)
	env.mustRun("run", "fill")
	for range 8 {
		measuring := env.start("cache")
		env.mustRun("run", "use")
		measuring.exits(0)
	}
}

func TestAStockDaemonThatMeasuresAMountKeepsItForTheRun(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	address, _ := startStock(t, false)
	env.writePipeline("  use:\n    caches: {c: /c}\n    steps:\n      - run: cd /c; seq 10000 | xargs touch\n" +
		strings.Repeat("      - run: test -e /c/1\n", 6))
	startProcess(t, exec.Command("sh", "-c", `while "$0" --addr "$1" du >/dev/null; do :; done`, buildctl(t), address))
	env.mustRun("run", "--host", address)
}
