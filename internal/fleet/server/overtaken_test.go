package server

import (
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/server/queue"
	"github.com/ingot-ci/ingot/job"
)

// The parameter reaches the deployment only through the artifacts of the job before it.
const deploymentToTarget = `
  build: {run: x, reuse: false, env: {FOR: '${{ params.target }} ${{ vars.REGION }}'}, artifacts: app}
  deploy: {run: x, needs: build, concurrency: production}
params: {target: {default: east}}`

func init() {
	for name, test := range map[string]struct {
		// change is made to the older run.
		change func(*api.Submission)
		want   job.Status
	}{
		"TheSameSettings":    {func(*api.Submission) {}, job.Passed},
		"OtherParameters":    {func(s *api.Submission) { s.Definition.Parameters["target"] = "west" }, job.Canceled},
		"AVarThatNoJobReads": {func(s *api.Submission) { s.Vars = map[string]string{"UNUSED": "1"} }, job.Passed},
		"OtherVars":          {func(s *api.Submission) { s.Vars = map[string]string{"REGION": "west"} }, job.Canceled},
		"NoPush":             {func(s *api.Submission) { s.Push = true }, job.Canceled},
	} {
		add("ARunIsOvertakenByOneWith"+name, func(f *fixture) {
			agent := f.start().agent(queue.DefaultPool, "one")
			other := f.agent(queue.DefaultPool, "two")
			prepare := func() api.Submission {
				submission := f.prepare("shop", deploymentToTarget)
				submission.Definition.Parameters = map[string]string{"target": "east"}
				return submission
			}
			submission := prepare()
			test.change(&submission)
			older := f.send(submission)
			slowBuild := f.take(agent, "build")
			newer := f.send(prepare())
			f.pass(other, "build", "deploy")
			f.requireEnd(newer, job.Passed)
			must(f, slowBuild.End(f.ctx, job.Passed))
			f.keepPolling(agent)
			f.requireEnd(older, test.want, "deploy=skipped")
		})
	}
}
