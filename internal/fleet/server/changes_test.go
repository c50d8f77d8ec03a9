package server

import (
	"fmt"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/server/queue"
	"github.com/ingot-ci/ingot/internal/fleet/server/triggers"
	"github.com/ingot-ci/ingot/internal/fleet/servertest"
	"github.com/ingot-ci/ingot/job"
)

const deployIfChanged = `jobs: {deploy: {run: x, if: 'changed("deploy")', reuse: false}}`

// pushedBranch is the branch main of an origin, whose first run has passed.
type pushedBranch struct {
	*origin
	worker *servertest.StandIn
	tip    string
}

func (f *fixture) pushedBranch(pipeline string) *pushedBranch {
	worker := f.start().hostAgent(queue.DefaultPool, "one")
	b := &pushedBranch{worker: worker, origin: f.origin().connect(api.Repository{})}
	b.requireDeploy(b.change("ingot.yml", pipeline, "deploy/app", "first"), job.Passed)
	return b
}

// change commits and pushes some files, and returns the run that this has started, or "".
func (b *pushedBranch) change(files ...string) string {
	b.Helper()
	before := b.tip
	b.tip = b.commit(files...)
	return b.push("refs/heads/main", before, b.tip)
}

// requireDeploy requires that a run asks for its job deploy, and ends the job and the run with a status.
func (b *pushedBranch) requireDeploy(run string, status job.Status) {
	b.Helper()
	b.awaitQueuedJob(run)
	must(b, b.take(b.worker, "deploy").End(b.ctx, status))
	b.requireEnd(run, status)
}

// awaitQueuedJob waits until a run has queued a job.
func (b *pushedBranch) awaitQueuedJob(run string) {
	b.Helper()
	if run == "" {
		b.Fatal("the push has started no run")
	}
	isStart := func(event api.Event) bool { return event.Kind == api.JobStarted }
	ended, err := servertest.Follow(b.ctx, b.admin, run, isStart)
	must(b, err)
	if ended != nil {
		b.Fatalf("the run has ended as %s without its job", ended.Status)
	}
}

// requireSkip requires that a run passes without its job deploy.
func (b *pushedBranch) requireSkip(run string) {
	b.Helper()
	b.requireEnd(run, job.Passed, "deploy=skipped")
}

func (b *pushedBranch) expireRuns() {
	b.Helper()
	must(b, errOf(b.server.db.Runs().Expire(b.ctx, time.Now().Add(time.Hour))))
	b.requireEqual(b.latest(), "")
}

func init() {
	// Each of these leaves a change of the folder deploy that no run has passed.
	for name, leaveUndone := range map[string]func(*pushedBranch){
		"AFailedRun": func(b *pushedBranch) {
			b.requireDeploy(b.change("deploy/app", "second"), job.Failed)
			b.requireDeploy(b.change("other", "a"), job.Failed)
		},
		"ACancelledRun": func(b *pushedBranch) {
			run := b.change("deploy/app", "second")
			b.cancelRun(run)
			b.requireEnd(run, job.Canceled)
		},
		"ARunUnderWay": func(b *pushedBranch) {
			busy := b.hostAgent(queue.DefaultPool, "two")
			b.change("deploy/app", "second")
			b.take(busy, "deploy")
		},
		"ABrokenPipeline": func(b *pushedBranch) {
			b.requireEnd(b.change("deploy/app", "second", "ingot.yml", "jobs: {a: {rnu: x}}"), job.Failed)
			b.commit("ingot.yml", deployIfChanged)
		},
		"AFailedRevert": func(b *pushedBranch) {
			// The files are again those that have passed, but the failed runs may have done half of their work.
			b.requireDeploy(b.change("deploy/app", "second"), job.Failed)
			b.requireDeploy(b.change("deploy/app", "first"), job.Failed)
		},
		"AMissedDelivery": func(b *pushedBranch) {
			b.tip = b.commit("deploy/app", "second")
		},
		"AnExpiredRun": func(b *pushedBranch) {
			b.requireDeploy(b.change("deploy/app", "second"), job.Failed)
			b.expireRuns()
		},
		"ARunBeforeALateDelivery": func(b *pushedBranch) {
			first := b.tip
			late := b.commit("other", "a")
			b.tip = late
			b.requireDeploy(b.change("deploy/app", "second"), job.Failed)
			b.requireSkip(b.push("refs/heads/main", first, late))
		},
		"ARunBeforeARerunOfAnOlderOne": func(b *pushedBranch) {
			older := b.latest()
			b.requireDeploy(b.change("deploy/app", "second"), job.Failed)
			again := api.RerunRequest{RunRef: api.RunRef{Run: older}, NoCache: true}
			b.requireDeploy(call(b.fixture, b.admin, api.Rerun, again).Run, job.Passed)
		},
		"ARunBeforeAWorkingTreeThatClaimsTheBranch": func(b *pushedBranch) {
			b.requireDeploy(b.change("deploy/app", "second"), job.Failed)
			tree := b.prepare("shop", "  nothing: {run: x, if: 'false'}")
			tree.Event.Name = "push"
			tree.Source.Branch = "main"
			tree.Source.Commit = b.tip
			b.requireEnd(b.send(tree), job.Passed)
		},
	} {
		addWithGit("APushTakesOverTheChangesOf"+name, func(f *fixture) {
			b := f.pushedBranch(deployIfChanged)
			leaveUndone(b)
			b.requireDeploy(b.change("README", "a"), job.Passed)
			b.requireSkip(b.change("README", "b"))
		})
	}
}

var _ = addWithGit("PathsTakeOverTheChangesOfAFailedRun", func(f *fixture) {
	b := f.pushedBranch("on: {push: {paths: [deploy]}}\njobs: {deploy: {run: x, reuse: false}}")
	f.requireEqual(b.change("README", "a"), "")
	b.requireDeploy(b.change("deploy/app", "second"), job.Failed)
	b.requireDeploy(b.change("README", "b"), job.Passed)
	f.requireEqual(b.change("README", "c"), "")
})

var _ = addWithGit("APushTakesOverNoChangesThatHavePassed", func(f *fixture) {
	b := f.pushedBranch(deployIfChanged)
	failed := b.change("deploy/app", "second")
	b.requireDeploy(failed, job.Failed)
	b.requireDeploy(f.rerun(failed), job.Passed)
	b.requireSkip(b.change("README", "a"))

	b.requireEnd(b.change("ingot.yml", "jobs: {a: {rnu: x}}"), job.Failed)
	b.requireSkip(b.change("ingot.yml", deployIfChanged))

	b.git("branch", "side")
	b.requireDeploy(b.push("refs/heads/side", "", b.tip), job.Failed)
	b.requireSkip(b.change("README", "b"))

	b.expireRuns()
	b.requireSkip(b.change("README", "c"))
})

var _ = addWithGit("AllFilesHaveChangedWhereNoRecentRunHasPassed", func(f *fixture) {
	b := f.pushedBranch(deployIfChanged)
	failed, err := f.server.db.Runs().WithSetup(f.ctx, b.change("ingot.yml", "jobs: {a: {rnu: x}}"))
	must(f, err)
	for i := range triggers.MaxRunsBack {
		failed.Run.ID, err = f.server.db.NextID(f.ctx, "shop")
		must(f, err)
		failed.Setup.Nonce = fmt.Sprint(i)
		must(f, f.server.db.Write(f.ctx, func(tx database.Tx) error {
			return errOf(tx.Runs().Add(f.ctx, failed.Run, failed.Setup, nil))
		}))
	}
	b.requireDeploy(b.change("ingot.yml", deployIfChanged), job.Passed)
	b.requireSkip(b.change("README", "a"))
})
