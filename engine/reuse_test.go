package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache/why"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

func TestAJobExecutesOnceAndAgainAfterAnEdit(t *testing.T) {
	f := newFixture(t)
	outcomes := f.mustRun("passed", newJob("build"))
	f.checkCalls("execute build")
	f.checkWhy(outcomes[0], why.FirstRun)

	f.mustRun("cached", newJob("build"))
	f.checkCalls("reuse build")

	f.writeFile("main.c", "second")
	outcomes = f.mustRun("passed", newJob("build"))
	f.checkWhy(outcomes[0], "input changed: main.c")
}

func TestAnEditOutsideAJobsInputsLeavesItCached(t *testing.T) {
	f := newFixture(t)
	docs := newJob("docs")
	docs.Inputs = []pipeline.Text{{Value: "*.md"}}
	f.mustRun("passed passed", newJob("build"), docs)

	f.writeFile("main.c", "second")
	f.mustRun("passed cached", newJob("build"), docs)
}

func TestAFailureIsNotReused(t *testing.T) {
	f := newFixture(t)
	f.failJobs("build")
	f.mustRun("failed", newJob("build"))
	outcomes := f.mustRun("failed", newJob("build"))
	f.checkWhy(outcomes[0], "it failed in run run, and a failure is never stored")
}

func TestWhatExecutesAJobDespiteItsStoredResult(t *testing.T) {
	cases := []struct {
		options Options
		wantWhy string
	}{
		{Options{NoCache: true}, "--no-cache was given"},
		{Options{NoCache: true, Cold: true}, "--cold was given"},
		{Options{Shell: "build"}, "a shell was asked for"},
	}
	f := newFixture(t)
	f.mustRun("passed", newJob("build"))
	for _, c := range cases {
		f.options.NoCache = c.options.NoCache
		f.options.Cold = c.options.Cold
		f.options.Shell = c.options.Shell
		outcomes := f.mustRun("passed", newJob("build"))
		f.checkWhy(outcomes[0], c.wantWhy)

		task := f.tasks["build"]
		if task.NoCache != c.options.NoCache || task.Shell != (c.options.Shell != "") {
			t.Errorf("%s: the task has NoCache %t and Shell %t", c.wantWhy, task.NoCache, task.Shell)
		}
	}
}

func TestAJobIsReusedIfItsNeedMakesTheSameArtifactsAgain(t *testing.T) {
	f := newFixture(t)
	binary := "first"
	f.execute = func(context.Context, *Task) (job.Outcome, error) {
		artifacts := &job.Bundle{}
		artifacts.Archive.Digest = digest.FromString(binary)
		return job.Outcome{Status: job.Passed, Result: job.Result{Artifacts: artifacts}}, nil
	}
	test := newJob("test", "build")
	test.Inputs = []pipeline.Text{}
	f.mustRun("passed passed", newJob("build"), test)

	f.writeFile("main.c", "with another comment")
	f.mustRun("passed cached", newJob("build"), test)

	f.writeFile("main.c", "with other code")
	binary = "second"
	f.mustRun("passed passed", newJob("build"), test)
}

func TestOnlyARunThatMustExecuteNeedsAHost(t *testing.T) {
	f := newFixture(t)
	f.mustRun("passed", newJob("build"))

	f.hostErr = errors.New("no daemon")
	f.mustRun("cached", newJob("build"))

	outcomes, err := f.run(newJob("build"), newJob("test"))
	if !errors.Is(err, f.hostErr) {
		t.Errorf("got %v", err)
	}
	f.checkOutcomes(outcomes, "skipped skipped")
	f.checkCalls()
}

func TestAnEditDuringARunDoesNotReachALaterJob(t *testing.T) {
	f := newFixture(t)
	f.execute = func(context.Context, *Task) (job.Outcome, error) {
		f.writeFile("main.c", "edited while a job runs")
		return job.Outcome{Status: job.Passed}, nil
	}
	f.mustRun("passed passed", newJob("build"), newJob("test", "build"))

	before := f.tasks["build"].Spec.Steps[0].Source
	after := f.tasks["test"].Spec.Steps[0].Source
	if after != before || f.tasks["test"].Archives[after].Base == "" {
		t.Errorf("the later job has the files %s, and the earlier had %s", after, before)
	}
}

func TestADamagedBlobStopsTheRunAndTheNextAttemptRepeatsNoSideEffect(t *testing.T) {
	f := newFixture(t)
	f.parallel = 1
	deploy := newJob("deploy")
	deploy.Steps[0].Reuse.Never = "it deploys"
	alert := newJob("alert", "test")
	alert.When = pipeline.WhenAlways
	jobs := []*pipeline.Job{deploy, newJob("test", "deploy"), alert}

	f.execute = func(_ context.Context, task *Task) (job.Outcome, error) {
		if task.Spec.Name == "test" {
			return job.Outcome{}, fmt.Errorf("reading the source: %w", cas.ErrDamaged)
		}
		return job.Outcome{Status: job.Passed}, nil
	}
	outcomes, err := f.run(jobs...)
	if !Repairable(err) {
		t.Fatalf("got %v", err)
	}
	f.checkOutcomes(outcomes, "passed lost skipped")

	f.execute = nil
	f.options.Done = map[string]job.Outcome{"deploy": outcomes[0]}
	f.writeFile("main.c", "edited between the attempts")
	f.mustRun("passed passed passed", jobs...)
	f.checkCalls("execute test", "execute alert")
}

func TestAPredictionExecutesNothing(t *testing.T) {
	f := newFixture(t)
	f.mustRun("passed", newJob("lint"))

	build := newJob("build")
	build.Artifacts = []pipeline.Text{{Value: "out"}}
	manual := newJob("release")
	manual.Skip = "it is manual"
	alert := newJob("alert", "build")
	alert.When = pipeline.WhenFailed
	options, backend := f.prepare(handBuiltPlan{jobs: []*pipeline.Job{newJob("lint"), build, manual, alert}})
	forecasts, err := ForecastJobs(t.Context(), options, backend)
	must(t, err)

	var got []Decision
	for _, forecast := range forecasts {
		got = append(got, forecast.Decision)
	}
	if want := []Decision{Cached, Runs, Skipped, Depends}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	f.checkCalls()
}
