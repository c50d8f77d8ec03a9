package integration

import (
	"fmt"
	"os"
	"testing"
)

const overtakenPipeline = `params: {mode: {default: release}}
defaults: {image: "small:1", reuse: false}
jobs:
  build: {env: {MODE: "${{ params.mode }} ${{ vars.REGION }}"}, run: sh build.sh && echo $MODE > app, artifacts: app}
  deploy: {needs: build, concurrency: production, run: sh deploy.sh}
  verify: {needs: deploy, run: "true"}
  smoke: {manual: true, concurrency: production, run: "true"}
`

// writeScripts writes what the jobs build and deploy do in the next run. Runs that differ only in their files count as
// the same work, so a newer one may replace an older one.
func (e *testEnv) writeScripts(build, deploy string) {
	e.write("build.sh", build+"\n")
	e.write("deploy.sh", deploy+"\n")
}

func TestAnOvertakenRunDoesNotPassUnlessItsWorkWasDone(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		// older and newer are the arguments of the two runs.
		older, newer []string
		// exit is the code of the newer run's deployment, and so of that run.
		exit int
		// undone is the job that the older run must name as not done.
		undone string
	}{
		"the newer job fails":                {exit: 1, undone: "deploy"},
		"the newer run has other parameters": {newer: []string{"-p", "mode=debug"}, undone: "deploy"},
		"the newer run has other vars":       {newer: []string{"--var", "REGION=west"}, undone: "deploy"},
		"the newer run does not push":        {older: []string{"--push"}, undone: "deploy"},
		"the newer run has another job":      {newer: []string{"smoke"}, undone: "deploy"},
		"the newer run stops at the job":     {newer: []string{"deploy"}, undone: "verify"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := newTestEnv(t)
			early := newBarrier(env)
			env.write("ingot.yml", overtakenPipeline)
			env.writeScripts(early.command(), "true")
			older := env.start(append([]string{"run"}, test.older...)...)
			early.awaitArrivals(t, 1)
			env.writeScripts("true", fmt.Sprint("exit ", test.exit))
			env.start(append([]string{"run"}, test.newer...)...).exits(test.exit)
			early.open()
			older.exits(130).waitFor("job " + test.undone + " gave way to the newer run")
			requireText(t, env.mustRun("runs"), "canceled")
		})
	}
}

func TestAnOvertakenRunDoesNotPassOnAJobThatWasInterrupted(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	early := newBarrier(env)
	inside := newBarrier(env)
	env.write("ingot.yml", overtakenPipeline)
	env.writeScripts(early.command(), "true")
	older := env.start("run", "deploy")
	early.awaitArrivals(t, 1)
	env.writeScripts("true", inside.command())
	newer := env.start("run", "deploy")
	inside.awaitArrivals(t, 1)
	must(t, newer.cmd.Process.Signal(os.Interrupt))
	newer.exits(130)
	early.open()
	older.exits(130).waitFor("job deploy gave way to the newer run")
}
