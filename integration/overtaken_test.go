package integration

import (
	"os"
	"testing"
)

const overtakenPipeline = `params: {build: {default: "true"}, deploy: {default: "true"}}
defaults: {image: "small:1", reuse: false}
jobs:
  build: {env: {DO: "${{ params.build }}"}, run: $DO}
  deploy: {needs: build, concurrency: production, env: {DO: "${{ params.deploy }}"}, run: $DO}
  verify: {needs: deploy, run: "true"}
  smoke: {manual: true, concurrency: production, run: "true"}
`

func TestAnOvertakenRunDoesNotPassUnlessItsWorkWasDone(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		newer  []string
		exit   int
		undone string
	}{
		"the newer job fails":            {[]string{"-p", "deploy=false"}, 1, "deploy"},
		"the newer job does other work":  {[]string{"-p", "deploy=echo"}, 0, "deploy"},
		"the newer run has another job":  {[]string{"smoke"}, 0, "deploy"},
		"the newer run stops at the job": {[]string{"deploy"}, 0, "verify"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			early := newGate(s)
			s.write("ingot.yml", overtakenPipeline)
			older := s.start("run", "-p", "build="+early.command())
			early.awaitArrivals(t, 1)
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
	early, inside := newGate(s), newGate(s)
	s.write("ingot.yml", overtakenPipeline)
	older := s.start("run", "deploy", "-p", "build="+early.command())
	early.awaitArrivals(t, 1)
	newer := s.start("run", "deploy", "-p", "deploy="+inside.command())
	inside.awaitArrivals(t, 1)
	must(t, newer.cmd.Process.Signal(os.Interrupt))
	newer.exits(130)
	early.open()
	older.exits(130).says("job deploy gave way to the newer run")
}
