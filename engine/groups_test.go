package engine

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

func newDeployment() *pipeline.Job {
	deploy := newJob("deploy")
	deploy.Concurrency = "production"
	return deploy
}

func overtakeAtJoin(context.Context, func(string)) (Membership, string, error) {
	return nil, "newer", nil
}

// lateOvertake is a Membership as on a fleet, which finds out only before an effect that a newer run has had the group.
type lateOvertake struct{}

func joinLateOvertake(context.Context, func(string)) (Membership, string, error) {
	return lateOvertake{}, "", nil
}

func (lateOvertake) BeforeReuse() (string, error) { return "newer", nil }

func (lateOvertake) BeforeTagging(context.Context, func() error) (func(), string, error) {
	return nil, "newer", nil
}

func (lateOvertake) Leave() {}

// checkIncomplete fails unless an error says that the newer run has not done a job's work.
func checkIncomplete(t *testing.T, err error, name string) {
	t.Helper()
	incomplete, ok := errors.AsType[*IncompleteError](err)
	if !ok || *incomplete != (IncompleteError{Job: name, NewerRun: "newer"}) {
		t.Errorf("got %v, want the run to be incomplete for %s", err, name)
	}
}

func TestAJobHasItsGroupUntilItsPassIsNoted(t *testing.T) {
	f := newFixture(t)
	f.mustRun("passed", newDeployment())
	f.checkCalls("join deploy", "execute deploy", "note deploy", "leave deploy", "note deploy")

	f.mustRun("cached", newDeployment())
	f.checkCalls("join deploy", "reuse deploy", "note deploy", "leave deploy", "note deploy")

	f.options.NoCache = true
	f.failJobs("deploy")
	f.mustRun("failed", newDeployment())
	f.checkCalls("join deploy", "execute deploy", "leave deploy")
}

func TestAJobThatWaitsForItsGroupSaysSoAndHoldsUpNoOtherJob(t *testing.T) {
	f := newFixture(t)
	isWaiting := make(chan struct{})
	released := make(chan struct{})
	f.join = func(_ context.Context, waiting func(string)) (Membership, string, error) {
		waiting("job deploy of run 7")
		close(isWaiting)
		<-released
		return NoGroup(), "", nil
	}
	f.execute = func(_ context.Context, task *Task) (job.Outcome, error) {
		if task.Spec.Name == "lint" {
			<-isWaiting
			close(released)
		}
		return job.Outcome{Status: job.Passed}, nil
	}
	f.mustRun("passed passed", newDeployment(), newJob("lint"))

	const reason = `waiting for another job of the concurrency group "production": job deploy of run 7`
	isAnnouncement := func(event job.Event) bool {
		waiting, ok := event.(job.Waiting)
		return ok && waiting.Reason == reason
	}
	if !slices.ContainsFunc(f.events, isAnnouncement) {
		t.Errorf("the events are %+v", f.events)
	}
}

func TestAJobThatIsCancelledWhileItWaitsWasNotOvertaken(t *testing.T) {
	f := newFixture(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	f.join = func(ctx context.Context, _ func(string)) (Membership, string, error) {
		cancel()
		return nil, "", ctx.Err()
	}

	outcomes, _ := f.runPlan(ctx, handBuiltPlan{jobs: []*pipeline.Job{newDeployment()}})
	f.checkOutcomes(outcomes, "canceled")
	if len(outcomes[0].Why) > 0 {
		t.Errorf("the job has the reasons %q", outcomes[0].Why)
	}
}

func TestAShellJoinsNoGroup(t *testing.T) {
	f := newFixture(t)
	f.options.Shell = "deploy"
	f.join = overtakeAtJoin
	f.mustRun("passed", newDeployment())
	f.checkCalls("execute deploy")
}

func TestAnOvertakenRunPassesOnlyIfTheNewerRunHasDoneAllItsWork(t *testing.T) {
	f := newFixture(t)
	f.join = overtakeAtJoin
	jobs := []*pipeline.Job{newDeployment(), newJob("verify", "deploy")}

	outcomes, err := f.run(jobs...)
	checkIncomplete(t, err, "deploy")
	f.checkOutcomes(outcomes, "skipped skipped")
	f.checkWhy(outcomes[0], `the newer run newer has had the concurrency group "production"`)
	f.checkCalls("join deploy")

	f.passedByNewer = []string{"deploy"}
	_, err = f.run(jobs...)
	checkIncomplete(t, err, "verify")

	f.passedByNewer = []string{"deploy", "verify"}
	f.mustRun("skipped skipped", jobs...)
}

func TestAnOvertakenRunWithAFailureHasSimplyFailed(t *testing.T) {
	f := newFixture(t)
	f.join = overtakeAtJoin
	f.failJobs("lint")
	f.mustRun("skipped failed", newDeployment(), newJob("lint"))
}

func TestAnOvertakenJobDoesNotReuseItsResult(t *testing.T) {
	f := newFixture(t)
	f.mustRun("passed", newDeployment())

	f.join = joinLateOvertake
	outcomes, err := f.run(newDeployment())
	checkIncomplete(t, err, "deploy")
	f.checkOutcomes(outcomes, "skipped")
}

func TestAnOvertakenBuildMovesNoTagWhateverTheNewerRunHasDone(t *testing.T) {
	f := newFixture(t)
	f.options.Push = true
	f.join = joinLateOvertake
	f.passedByNewer = []string{"deploy"}
	f.execute = func(context.Context, *Task) (job.Outcome, error) {
		image := &job.Image{}
		image.Root.Digest = digest.FromString("image")
		return job.Outcome{Status: job.Passed, Result: job.Result{Image: image}}, nil
	}
	build := newDeployment()
	build.Steps = []pipeline.Step{{Build: &pipeline.Build{
		Dockerfile: pipeline.Text{Value: "Dockerfile"},
		Context:    ".",
		Tags:       []pipeline.Text{{Value: "registry.test/shop:latest"}},
		Push:       true,
	}}}

	outcomes, err := f.run(build)
	checkIncomplete(t, err, "deploy")
	f.checkOutcomes(outcomes, "passed")
	if len(outcomes[0].Pushed) > 0 || len(outcomes[0].Warnings) != 1 || slices.Contains(f.calls, "push deploy") {
		t.Errorf("got %+v, after the calls %q", outcomes[0], f.calls)
	}
}
