package integration

import (
	"os"
	"strings"
	"syscall"
	"testing"
)

// halfWriter has three jobs: fill writes whole files to a cache mount, write gets stuck in the middle of its output,
// and show prints what the mount holds. Like make, write does not clean up after a signal that it cannot catch, and
// it does not handle the others.
const halfWriter = `  fill: {caches: {obj: /obj}, run: "echo whole > /obj/earlier; echo whole > /obj/rewritten"}
  write:
    caches: {obj: /obj}
    timeout: TIMEOUT
    run: |
      mkdir /obj/folder
      for file in target rewritten folder/old; do echo half > /obj/$file; done
      touch -d 2001-01-01 /obj/folder/old
      echo started
      sleep 9999
  show: {reuse: false, caches: {obj: /obj}, run: "echo holds $(ls /obj) $(cat /obj/* 2>&1) ."}
`

func TestAStepThatIsCutOffLeavesNothingInACache(t *testing.T) {
	t.Parallel()
	cutOffs := map[string]func(*testEnv, *process){
		"interrupt":   func(_ *testEnv, run *process) { _ = run.cmd.Process.Signal(os.Interrupt) },
		"kill":        func(_ *testEnv, run *process) { _ = run.cmd.Process.Kill() },
		"time-out":    func(*testEnv, *process) {},
		"dead daemon": func(env *testEnv, _ *process) { must(env.t, syscall.Kill(env.daemonPID(), syscall.SIGKILL)) },
	}
	for _, host := range []string{"own", "stock"} {
		t.Run(host, func(t *testing.T) {
			t.Parallel()
			env := newTestEnv(t)
			want := "| holds earlier whole ."
			if host == "stock" {
				address, _ := startStock(t, true)
				env.writeConfig("hosts: [{name: local, address: " + address + "}]\n")
				want = "| holds cat: can't open '/obj/*'"
			}
			for name, cutOff := range cutOffs {
				timeout := "1h"
				if name == "time-out" {
					timeout = "2s"
				} else if name == "dead daemon" && host == "stock" {
					continue
				}
				t.Log(name)
				env.writePipeline(strings.Replace(halfWriter, "TIMEOUT", timeout, 1))
				env.mustRun("run", "fill", "--no-cache")
				run := env.start("run", "write").waitFor("| started")
				cutOff(env, run)
				run.wait()
				env.start("run", "show").exits(0).waitFor(want)
			}
		})
	}
}

// cleaningJob has a step that traps TERM, and an after step that needs the job's service, variables and files.
const cleaningJob = `  work:
    services: {web: {image: "small:1", command: httpd -f -p 80, ready: nc 127.0.0.1 80 </dev/null}}
    steps:
      - |
        trap 'echo trapped | tee note; exit 0' TERM
        echo STACK=blue >> $INGOT_ENV
        echo started
        sleep 9999 & wait
      - echo wrongly went on
      - {when: failed, run: echo wrongly blamed}
    after: nc web 80 </dev/null && echo removed $STACK once $(cat note)
`

// expectCleanUp interrupts cleaningJob, and requires its trap and its after step to run, and no other step.
func expectCleanUp(t *testing.T, env *testEnv) {
	env.writePipeline(cleaningJob)
	// The second run shows that a trap which exits with 0 does not leave a result to reuse.
	for range 2 {
		run := env.start("run", "--json").waitFor("| started")
		must(t, run.cmd.Process.Signal(os.Interrupt))
		run.exits(130).waitFor("| trapped").waitFor("| removed blue once trapped")
		var steps []string
		for _, step := range run.document().Jobs[0].Steps {
			steps = append(steps, outcomeLabel(step.Status, step.Cached))
		}
		if got := strings.Join(steps, " "); got != "canceled skipped skipped ran" {
			t.Errorf("the steps are %s:\n%s", got, run.stderr.String())
		}
	}
}

func TestCancelRunsTrapsAndAfterSteps(t *testing.T) {
	t.Parallel()
	t.Run("own", func(t *testing.T) {
		t.Parallel()
		expectCleanUp(t, newTestEnv(t))
	})
	t.Run("stock", func(t *testing.T) {
		t.Parallel()
		env := newTestEnv(t)
		address, _ := startStock(t, true)
		env.writeConfig("hosts: [{name: local, address: " + address + "}]\n")
		expectCleanUp(t, env)
	})
	t.Run("fleet", func(t *testing.T) {
		t.Parallel()
		fleet := newFleet(t)
		fleet.startAgent(newMachine(t), "one")
		expectCleanUp(t, fleet.testEnv)
	})
}

func TestASecondInterruptKillsAtOnce(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	env.writePipeline(`  stubborn:
    run: trap 'echo refused' TERM; echo started; while :; do sleep 987651 & wait || true; done
    after: echo wrongly went on
`)
	run := env.start("run").waitFor("| started")
	must(t, run.cmd.Process.Signal(os.Interrupt))
	run.waitFor("| refused")
	must(t, run.cmd.Process.Signal(os.Interrupt))
	run.wait()
	if strings.Contains(run.stderr.String(), "| wrongly went on") {
		t.Errorf("it has waited:\n%s", run.stderr.String())
	}
	awaitNoProcess(t, "987651")
}

func TestABuildThatIsCutOffLeavesNothingInItsCacheMounts(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	env.writePipeline("  image: {build: {}}\n  secret: {secrets: TOKEN, build: {}}\n")
	build := func(script string, args ...string) *process {
		env.write("Dockerfile",
			"FROM small:1\nRUN --mount=type=cache,target=/c --mount=type=secret,id=TOKEN "+script+"\n")
		return env.start(append([]string{"run", "--no-cache"}, args...)...)
	}
	const show = "echo holds $(ls /c) $((1+1))"
	build("touch /c/warm", "image").exits(0)
	build(show, "image").exits(0).waitFor("holds warm 2")
	build(show, "image", "--cold").exits(0).waitFor("holds 2")

	stuck := build("touch /c/half; echo at $((1+1)); sleep 9999", "image").waitFor("at 2")
	must(t, stuck.cmd.Process.Kill())
	stuck.wait()
	build(show, "image").exits(0).waitFor("holds 2")

	const token = "the-token-of-the-build"
	env.vars = append(env.vars, "TOKEN="+token)
	build("cp /run/secrets/TOKEN /c/token", "secret", "--secret", "TOKEN").exits(0)
	build(show, "image").exits(0).waitFor("holds 2")
	if path := fileWith(env.home(), token); path != "" {
		t.Errorf("%s holds the secret", path)
	}
}

// disturbReader interrupts a job that has half written a target in a cache mount, after the job read has copied that
// target. keysOfReader is more YAML for the job read, whose run it returns.
func disturbReader(env *testEnv, keysOfReader string) *process {
	needRoot(env.t)
	env.writePipeline(`  write: {caches: {obj: /obj}, run: "echo half > /obj/target; echo started; sleep 9999"}
  read:
    caches: {obj: /obj}
    run: |
      [ -e /obj/target ] || echo whole > /obj/target
      cp /obj/target out
      echo copied $(cat out)
      while grep -q half out && [ ! -e /obj/stopped ]; do sleep 0.1; done
    artifacts: out
` + keysOfReader)
	write := env.start("run", "write").waitFor("| started")
	read := env.start("run", "read", "-o", "../out").waitFor("| copied half")
	must(env.t, write.cmd.Process.Signal(os.Interrupt))
	write.exits(130)
	// No step can reach the mount's old folder any more, so the test itself writes the file that lets the reader go
	// on.
	for _, data := range glob(env.home() + "/daemon/buildkit/*/snapshots/snapshots/*/fs/data") {
		must(env.t, os.WriteFile(data+"/stopped", nil, 0o644))
	}
	return read
}

func TestAStepThatSharedACacheWithOneThatWasCutOffRunsAgain(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	disturbReader(env, "").exits(0).waitFor("so it runs again")
	if got := env.read("../out/read/out"); got != "whole\n" {
		t.Errorf("the artifact holds %q", got)
	}
}

func TestAJobThatSharedACacheWithAStepThatWasCutOffIsNotReused(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	const service = `    services: {web: {image: "small:1", command: httpd -f -p 80, ` +
		`ready: nc 127.0.0.1 80 </dev/null}}`
	disturbReader(env, service+"\n").exits(0).waitFor("so it is not run again")
	env.mustRun("run", "read", "-o", "../out")
	if got := env.read("../out/read/out"); got != "whole\n" {
		t.Errorf("the artifact holds %q", got)
	}
}

func TestRunsTakeTurnsAtAStepThatConnectsIfItHasACache(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	outside := newBarrier(env)
	outside.open()
	env.writePipeline(`  deploy:
    caches: {obj: /obj}
    run: |
      ` + outside.command() + `
      [ ! -e /obj/once ] || { echo making; sleep 9999; }
      touch /obj/once
`)
	env.start("run").exits(0).waitFor("connected to")
	making := env.start("run").waitFor("| making")
	waiting := env.start("run").waitFor("running the same step")
	for _, run := range []*process{waiting, making} {
		must(t, run.cmd.Process.Kill())
		run.wait()
	}
}

func TestNoRunFindsWhatACancelledStepHasWrittenDuringItsGrace(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	// The step outlasts TERM, and so keeps its half of a target for the whole grace.
	env.writePipeline(`  make:
    caches: {obj: /obj}
    run: |
      [ ! -e /obj/target ] || { echo found $(cat /obj/target); exit; }
      trap 'echo refused' TERM
      echo half > /obj/target
      echo making
      while :; do sleep 9999 & wait || true; done
`)
	first := env.start("run").waitFor("| making")
	waiting := env.start("run").waitFor("running the same step")
	must(t, first.cmd.Process.Signal(os.Interrupt))
	waiting.waitFor("| making")
	first.exits(130)

	// With --no-cache, a run does not wait for the step's lock.
	must(t, waiting.cmd.Process.Signal(os.Interrupt))
	waiting.waitFor("| refused")
	last := env.start("run", "--no-cache").waitFor("| making")
	waiting.exits(130)
	must(t, last.cmd.Process.Kill())
	last.wait()
}

func TestAStageThatDiesWithAnotherLeavesNothingInItsCacheMounts(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	env.writePipeline("  image: {build: {}}\n")
	const mount = "RUN --mount=type=cache,target=/c "
	const show = "FROM small:1\n" + mount + "echo holds $(ls /c) $((1+1))\n"
	// A stage that fails by itself does not cost the cache.
	env.write("Dockerfile", "FROM small:1\n"+mount+"touch /c/warm; false\n")
	env.start("run").exits(1)
	env.write("Dockerfile", show)
	env.start("run", "--no-cache").exits(0).waitFor("holds warm 2")

	env.write("Dockerfile", "FROM small:1 AS slow\n"+mount+"touch /c/half; sleep 9999\n"+
		"FROM small:1\n"+mount+"until [ -e /c/half ]; do sleep 0.1; done; false\n"+
		"COPY --from=slow /bin/sh /copy\n")
	env.start("run").exits(1)
	env.write("Dockerfile", show)
	env.start("run", "--no-cache").exits(0).waitFor("holds 2")
}
