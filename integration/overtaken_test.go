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

// scripts writes what the jobs build and deploy do in the next run. Runs that differ only in their files are
// of the same work, so one may stand in for another.
func (s *site) scripts(build, deploy string) {
	s.write("build.sh", build+"\n")
	s.write("deploy.sh", deploy+"\n")
}

func TestAnOvertakenRunDoesNotPassUnlessItsWorkWasDone(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		// These are the arguments of the two runs.
		older, newer []string
		// exit is the code of the newer run's deployment, and so of that run.
		exit   int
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
			s := newSite(t)
			early := newGate(s)
			s.write("ingot.yml", overtakenPipeline)
			s.scripts(early.command(), "true")
			older := s.start(append([]string{"run"}, test.older...)...)
			early.awaitArrivals(t, 1)
			s.scripts("true", fmt.Sprint("exit ", test.exit))
			s.start(append([]string{"run"}, test.newer...)...).exits(test.exit)
			early.open()
			older.exits(130).says("job " + test.undone + " gave way to the newer run")
			requireText(t, s.ok("runs"), "canceled")
		})
	}
}

func TestAnOvertakenRunDoesNotPassOnAJobThatWasInterrupted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	early := newGate(s)
	inside := newGate(s)
	s.write("ingot.yml", overtakenPipeline)
	s.scripts(early.command(), "true")
	older := s.start("run", "deploy")
	early.awaitArrivals(t, 1)
	s.scripts("true", inside.command())
	newer := s.start("run", "deploy")
	inside.awaitArrivals(t, 1)
	must(t, newer.cmd.Process.Signal(os.Interrupt))
	newer.exits(130)
	early.open()
	older.exits(130).says("job deploy gave way to the newer run")
}
