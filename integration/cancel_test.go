package integration

import (
	"os"
	"strings"
	"syscall"
	"testing"
)

// halfWriter has a job that is stuck in the middle of its output, and one that shows what the cache then holds.
// Like make, neither cleans up after a signal that it cannot catch, and the first ignores those that it can.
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
	ways := map[string]func(*site, *running){
		"interrupt":   func(_ *site, run *running) { _ = run.cmd.Process.Signal(os.Interrupt) },
		"kill":        func(_ *site, run *running) { _ = run.cmd.Process.Kill() },
		"time-out":    func(*site, *running) {},
		"dead daemon": func(s *site, _ *running) { must(s.t, syscall.Kill(s.daemonPID(), syscall.SIGKILL)) },
	}
	for _, host := range []string{"own", "stock"} {
		t.Run(host, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			want := "| holds earlier whole ."
			if host == "stock" {
				address, _ := startStock(t, true)
				s.configure("hosts: [{name: local, address: " + address + "}]\n")
				want = "| holds cat: can't open '/obj/*'"
			}
			for name, cutOff := range ways {
				timeout := "1h"
				if name == "time-out" {
					timeout = "2s"
				} else if name == "dead daemon" && host == "stock" {
					continue
				}
				t.Log(name)
				s.pipeline(strings.Replace(halfWriter, "TIMEOUT", timeout, 1))
				s.ok("run", "fill", "--no-cache")
				run := s.start("run", "write").says("| started")
				cutOff(s, run)
				run.wait()
				s.start("run", "show").exits(0).says(want)
			}
		})
	}
}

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

func expectCleanUp(t *testing.T, s *site) {
	s.pipeline(cleaningJob)
	// The second run shows that a trap which exits with 0 makes no pass.
	for range 2 {
		run := s.start("run", "--json").says("| started")
		must(t, run.cmd.Process.Signal(os.Interrupt))
		run.exits(130).says("| trapped").says("| removed blue once trapped")
		var steps []string
		for _, step := range run.document().Jobs[0].Steps {
			steps = append(steps, fate(step.Status, step.Cached))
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
		expectCleanUp(t, newSite(t))
	})
	t.Run("stock", func(t *testing.T) {
		t.Parallel()
		s := newSite(t)
		address, _ := startStock(t, true)
		s.configure("hosts: [{name: local, address: " + address + "}]\n")
		expectCleanUp(t, s)
	})
	t.Run("fleet", func(t *testing.T) {
		t.Parallel()
		f := newFleet(t)
		f.startAgent(newMachine(t), "one")
		expectCleanUp(t, f.site)
	})
}

func TestASecondInterruptKillsAtOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.pipeline(`  stubborn:
    run: trap 'echo refused' TERM; echo started; while :; do sleep 987651 & wait || true; done
    after: echo wrongly went on
`)
	run := s.start("run").says("| started")
	must(t, run.cmd.Process.Signal(os.Interrupt))
	run.says("| refused")
	must(t, run.cmd.Process.Signal(os.Interrupt))
	run.wait()
	if strings.Contains(run.stderr.String(), "| wrongly went on") {
		t.Errorf("it has waited:\n%s", run.stderr.String())
	}
	noProcessWith(t, "987651")
}

func TestABuildThatIsCutOffLeavesNothingInItsCacheMounts(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.pipeline("  image: {build: {}}\n  secret: {secrets: TOKEN, build: {}}\n")
	build := func(script string, args ...string) *running {
		s.write("Dockerfile",
			"FROM small:1\nRUN --mount=type=cache,target=/c --mount=type=secret,id=TOKEN "+script+"\n")
		return s.start(append([]string{"run", "--no-cache"}, args...)...)
	}
	const show = "echo holds $(ls /c) $((1+1))"
	build("touch /c/warm", "image").exits(0)
	build(show, "image").exits(0).says("holds warm 2")
	build(show, "image", "--cold").exits(0).says("holds 2")

	stuck := build("touch /c/half; echo at $((1+1)); sleep 9999", "image").says("at 2")
	must(t, stuck.cmd.Process.Kill())
	stuck.wait()
	build(show, "image").exits(0).says("holds 2")

	const token = "the-token-of-the-build"
	s.env = append(s.env, "TOKEN="+token)
	build("cp /run/secrets/TOKEN /c/token", "secret", "--secret", "TOKEN").exits(0)
	build(show, "image").exits(0).says("holds 2")
	if path := fileWith(s.home(), token); path != "" {
		t.Errorf("%s holds the secret", path)
	}
}

// disturbReader cuts off a job that has half written a target, while the job read has that in its hands.
func disturbReader(s *site, keysOfReader string) *running {
	needRoot(s.t)
	s.pipeline(`  write: {caches: {obj: /obj}, run: "echo half > /obj/target; echo started; sleep 9999"}
  read:
    caches: {obj: /obj}
    run: |
      [ -e /obj/target ] || echo whole > /obj/target
      cp /obj/target out
      echo copied $(cat out)
      while grep -q half out && [ ! -e /obj/stopped ]; do sleep 0.1; done
    artifacts: out
` + keysOfReader)
	write := s.start("run", "write").says("| started")
	read := s.start("run", "read", "-o", "../out").says("| copied half")
	must(s.t, write.cmd.Process.Signal(os.Interrupt))
	write.exits(130)
	// No step gets at that folder now, so the test lets the reader go by itself.
	for _, data := range globbed(s.home() + "/daemon/buildkit/*/snapshots/snapshots/*/fs/data") {
		must(s.t, os.WriteFile(data+"/stopped", nil, 0o644))
	}
	return read
}

func TestAStepThatSharedACacheWithOneThatWasCutOffRunsAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	disturbReader(s, "").exits(0).says("so it runs again")
	if got := s.read("../out/read/out"); got != "whole\n" {
		t.Errorf("the artifact holds %q", got)
	}
}

func TestAJobThatSharedACacheWithAStepThatWasCutOffIsNotReused(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const service = `    services: {web: {image: "small:1", command: httpd -f -p 80, ready: nc 127.0.0.1 80 </dev/null}}`
	disturbReader(s, service+"\n").exits(0).says("so it is not run again")
	s.ok("run", "read", "-o", "../out")
	if got := s.read("../out/read/out"); got != "whole\n" {
		t.Errorf("the artifact holds %q", got)
	}
}

func TestRunsTakeTurnsAtAStepThatConnectsIfItHasACache(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	outside := newGate(s)
	outside.open()
	s.pipeline(`  deploy:
    caches: {obj: /obj}
    run: |
      ` + outside.command() + `
      [ ! -e /obj/once ] || { echo making; sleep 9999; }
      touch /obj/once
`)
	s.start("run").exits(0).says("connected to")
	making := s.start("run").says("| making")
	waiting := s.start("run").says("running the same step")
	for _, run := range []*running{waiting, making} {
		must(t, run.cmd.Process.Kill())
		run.wait()
	}
}

func TestNoRunFindsWhatACancelledStepHasWrittenDuringItsGrace(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	// The step outlasts TERM, and so keeps its half of a target for the whole grace.
	s.pipeline(`  make:
    caches: {obj: /obj}
    run: |
      [ ! -e /obj/target ] || { echo found $(cat /obj/target); exit; }
      trap 'echo refused' TERM
      echo half > /obj/target
      echo making
      while :; do sleep 9999 & wait || true; done
`)
	first := s.start("run").says("| making")
	waiting := s.start("run").says("running the same step")
	must(t, first.cmd.Process.Signal(os.Interrupt))
	waiting.says("| making")
	first.exits(130)

	// With --no-cache, a run does not wait for the step's lock.
	must(t, waiting.cmd.Process.Signal(os.Interrupt))
	waiting.says("| refused")
	last := s.start("run", "--no-cache").says("| making")
	waiting.exits(130)
	must(t, last.cmd.Process.Kill())
	last.wait()
}

func TestAStageThatDiesWithAnotherLeavesNothingInItsCacheMounts(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.pipeline("  image: {build: {}}\n")
	const mount = "RUN --mount=type=cache,target=/c "
	const show = "FROM small:1\n" + mount + "echo holds $(ls /c) $((1+1))\n"
	// A stage that fails by itself does not cost the cache.
	s.write("Dockerfile", "FROM small:1\n"+mount+"touch /c/warm; false\n")
	s.start("run").exits(1)
	s.write("Dockerfile", show)
	s.start("run", "--no-cache").exits(0).says("holds warm 2")

	s.write("Dockerfile", "FROM small:1 AS slow\n"+mount+"touch /c/half; sleep 9999\n"+
		"FROM small:1\n"+mount+"until [ -e /c/half ]; do sleep 0.1; done; false\n"+
		"COPY --from=slow /bin/sh /copy\n")
	s.start("run").exits(1)
	s.write("Dockerfile", show)
	s.start("run", "--no-cache").exits(0).says("holds 2")
}
