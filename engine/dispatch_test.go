package engine

import (
	"context"
	"errors"
	"testing"

	"github.com/ingot-ci/ingot/internal/fault/panics"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// jobsAfterBuild returns the job "build", and one job for each value of `when` that needs it.
func jobsAfterBuild() []*pipeline.Job {
	onFailure := newJob("alert", "build")
	onFailure.When = pipeline.WhenFailed
	always := newJob("clean", "build")
	always.When = pipeline.WhenAlways
	return []*pipeline.Job{newJob("build"), newJob("test", "build"), onFailure, always}
}

func TestWhenDecidesWhichJobsFollowANeed(t *testing.T) {
	newFixture(t).mustRun("passed passed skipped passed", jobsAfterBuild()...)

	f := newFixture(t)
	f.failJobs("build")
	outcomes := f.mustRun("failed skipped passed passed", jobsAfterBuild()...)
	f.checkWhy(outcomes[1], "it needs build, which failed")
	if steps := outcomes[1].Result.Steps; len(steps) != 1 || steps[0].Status != job.Skipped {
		t.Errorf("the skipped job has the steps %+v", steps)
	}
}

func TestAnAllowedFailureCountsAsAPass(t *testing.T) {
	f := newFixture(t)
	f.failJobs("build")
	jobs := jobsAfterBuild()
	jobs[0].AllowFailure = true
	f.mustRun("allowed passed skipped passed", jobs...)
}

func TestALostJobIsAnErrorAndNoFailure(t *testing.T) {
	f := newFixture(t)
	errNoDaemon := errors.New("the daemon has died")
	f.execute = func(_ context.Context, task *Task) (job.Outcome, error) {
		if task.Spec.Name == "build" {
			return failed(job.Failure{Message: "killed"}), errNoDaemon
		}
		return job.Outcome{Status: job.Passed}, nil
	}
	jobs := jobsAfterBuild()
	jobs[0].AllowFailure = true

	outcomes, err := f.run(jobs...)
	if !errors.Is(err, errNoDaemon) || outcomes[0].Failure != nil {
		t.Errorf("got %v, and the failure %+v", err, outcomes[0].Failure)
	}
	f.checkOutcomes(outcomes, "lost skipped skipped passed")
}

func TestARefusedJobFailsEvenIfItIsCachedAndMayFail(t *testing.T) {
	f := newFixture(t)
	deploy := newJob("deploy")
	deploy.AllowFailure = true
	f.mustRun("passed", deploy)

	f.refusals = map[string]*job.Failure{"deploy": {Message: "it was rejected"}}
	outcomes := f.mustRun("failed skipped", deploy, newJob("announce", "deploy"))
	f.checkCalls()
	if outcomes[0].Failure.Message != "it was rejected" {
		t.Errorf("got %+v", outcomes[0].Failure)
	}
}

func TestAStandInDecidesForTheJobsAfterIt(t *testing.T) {
	wantByStatus := map[job.Status]string{
		job.Passed: "passed passed skipped passed",
		job.Failed: "failed skipped passed passed",
		job.Lost:   "lost skipped skipped passed",
	}
	for status, want := range wantByStatus {
		f := newFixture(t)
		f.standIns = map[string]job.Outcome{"build": {Name: "build", Status: status}}
		f.mustRun(want, jobsAfterBuild()...)
		if f.tasks["build"] != nil {
			t.Errorf("a job whose stand-in is %s has executed", status)
		}
	}
}

func TestCancellingStopsTheRunningJobAndStartsNoOther(t *testing.T) {
	f := newFixture(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	f.execute = func(ctx context.Context, _ *Task) (job.Outcome, error) {
		cancel()
		<-ctx.Done()
		return job.Outcome{}, ctx.Err()
	}

	outcomes, err := f.runPlan(ctx, handBuiltPlan{jobs: jobsAfterBuild()})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	f.checkOutcomes(outcomes, "canceled canceled canceled canceled")
	f.checkCalls("execute build")
}

func TestAPanicStopsAllJobsAndIsTheRunsError(t *testing.T) {
	f := newFixture(t)
	otherHasStarted := make(chan struct{})
	f.execute = func(ctx context.Context, task *Task) (job.Outcome, error) {
		if task.Spec.Name == "broken" {
			<-otherHasStarted
			panic("a bug")
		}
		close(otherHasStarted)
		<-ctx.Done()
		return job.Outcome{}, ctx.Err()
	}

	outcomes, err := f.run(newJob("broken"), newJob("other"))
	if !panics.Is(err) {
		t.Errorf("got %v", err)
	}
	f.checkOutcomes(outcomes, "lost canceled")
}

func TestTheJobWithTheLongestChainStartsFirst(t *testing.T) {
	f := newFixture(t)
	f.parallel = 1
	f.mustRun("passed passed passed", newJob("lint"), newJob("build"), newJob("test", "build"))
	f.checkCalls("execute build", "execute lint", "execute test")
}

// The plan's front end has a condition and a variable that read an output of the job's need.
func TestAPlanResolvesItsDeferredJobsWhenTheyAreReady(t *testing.T) {
	publish := newJob("publish", "version")
	publish.Deferred = true
	plan := handBuiltPlan{jobs: []*pipeline.Job{newJob("version"), publish}}
	plan.resolve = func(j *pipeline.Job, ended func(string) pipeline.Ending) pipeline.Problems {
		version := ended("version").Outputs["version"]
		switch version {
		case "":
			return pipeline.Problems{{Message: "there is no version", Fix: "write one"}}
		case "snapshot":
			j.Skip = "its rule is false"
		}
		j.Env = []pipeline.Variable{{Name: "VERSION", Value: version}}
		return nil
	}

	runWith := func(version, want string) (*fixture, job.Outcome) {
		f := newFixture(t)
		f.execute = func(context.Context, *Task) (job.Outcome, error) {
			result := job.Result{Outputs: map[string]string{"version": version}}
			return job.Outcome{Status: job.Passed, Result: result}, nil
		}
		outcomes, err := f.runPlan(t.Context(), plan)
		must(t, err)
		f.checkOutcomes(outcomes, want)
		return f, outcomes[1]
	}

	f, _ := runWith("1.2", "passed passed")
	if got := f.tasks["publish"].Spec.Steps[0].Env["VERSION"]; got != "1.2" {
		t.Errorf("the job has the version %q", got)
	}
	outcomes, err := f.runPlan(t.Context(), plan)
	must(t, err)
	f.checkOutcomes(outcomes, "cached cached")

	f, skipped := runWith("snapshot", "passed skipped")
	f.checkWhy(skipped, "its rule is false")

	f, broken := runWith("", "passed failed")
	f.checkCalls("execute version")
	if broken.Failure.Fix != "write one" {
		t.Errorf("got %+v", broken.Failure)
	}
}
