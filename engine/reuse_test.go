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
	w := newWorld(t)
	outcomes := w.mustRun("passed", newJob("build"))
	w.checkCalls("execute build")
	w.checkWhy(outcomes[0], why.FirstRun)

	w.mustRun("cached", newJob("build"))
	w.checkCalls("reuse build")

	w.writeFile("main.c", "second")
	outcomes = w.mustRun("passed", newJob("build"))
	w.checkWhy(outcomes[0], "input changed: main.c")
}

func TestAnEditOutsideAJobsInputsLeavesItCached(t *testing.T) {
	w := newWorld(t)
	docs := newJob("docs")
	docs.Inputs = []pipeline.Text{{Value: "*.md"}}
	w.mustRun("passed passed", newJob("build"), docs)

	w.writeFile("main.c", "second")
	w.mustRun("passed cached", newJob("build"), docs)
}

func TestAFailureIsNotReused(t *testing.T) {
	w := newWorld(t)
	w.failJobs("build")
	w.mustRun("failed", newJob("build"))
	outcomes := w.mustRun("failed", newJob("build"))
	w.checkWhy(outcomes[0], "it failed in run run, and a failure is never stored")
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
	w := newWorld(t)
	w.mustRun("passed", newJob("build"))
	for _, c := range cases {
		w.options.NoCache = c.options.NoCache
		w.options.Cold = c.options.Cold
		w.options.Shell = c.options.Shell
		outcomes := w.mustRun("passed", newJob("build"))
		w.checkWhy(outcomes[0], c.wantWhy)

		task := w.tasks["build"]
		if task.NoCache != c.options.NoCache || task.Shell != (c.options.Shell != "") {
			t.Errorf("%s: the task has NoCache %t and Shell %t", c.wantWhy, task.NoCache, task.Shell)
		}
	}
}

func TestAJobIsReusedIfItsNeedMakesTheSameArtifactsAgain(t *testing.T) {
	w := newWorld(t)
	binary := "first"
	w.execute = func(context.Context, *Task) (job.Outcome, error) {
		artifacts := &job.Bundle{}
		artifacts.Archive.Digest = digest.FromString(binary)
		return job.Outcome{Status: job.Passed, Result: job.Result{Artifacts: artifacts}}, nil
	}
	test := newJob("test", "build")
	test.Inputs = []pipeline.Text{}
	w.mustRun("passed passed", newJob("build"), test)

	w.writeFile("main.c", "with another comment")
	w.mustRun("passed cached", newJob("build"), test)

	w.writeFile("main.c", "with other code")
	binary = "second"
	w.mustRun("passed passed", newJob("build"), test)
}

func TestOnlyARunThatMustExecuteNeedsAHost(t *testing.T) {
	w := newWorld(t)
	w.mustRun("passed", newJob("build"))

	w.hostErr = errors.New("no daemon")
	w.mustRun("cached", newJob("build"))

	outcomes, err := w.run(newJob("build"), newJob("test"))
	if !errors.Is(err, w.hostErr) {
		t.Errorf("got %v", err)
	}
	w.checkOutcomes(outcomes, "skipped skipped")
	w.checkCalls()
}

func TestAnEditDuringARunDoesNotReachALaterJob(t *testing.T) {
	w := newWorld(t)
	w.execute = func(context.Context, *Task) (job.Outcome, error) {
		w.writeFile("main.c", "edited while a job runs")
		return job.Outcome{Status: job.Passed}, nil
	}
	w.mustRun("passed passed", newJob("build"), newJob("test", "build"))

	before := w.tasks["build"].Spec.Steps[0].Source
	after := w.tasks["test"].Spec.Steps[0].Source
	if after != before || w.tasks["test"].Archives[after].Base == "" {
		t.Errorf("the later job has the files %s, and the earlier had %s", after, before)
	}
}

func TestADamagedBlobStopsTheRunAndTheNextAttemptRepeatsNoSideEffect(t *testing.T) {
	w := newWorld(t)
	w.parallel = 1
	deploy := newJob("deploy")
	deploy.Steps[0].Reuse.Never = "it deploys"
	alert := newJob("alert", "test")
	alert.When = pipeline.WhenAlways
	jobs := []*pipeline.Job{deploy, newJob("test", "deploy"), alert}

	w.execute = func(_ context.Context, task *Task) (job.Outcome, error) {
		if task.Spec.Name == "test" {
			return job.Outcome{}, fmt.Errorf("reading the source: %w", cas.ErrDamaged)
		}
		return job.Outcome{Status: job.Passed}, nil
	}
	outcomes, err := w.run(jobs...)
	if !Repairable(err) {
		t.Fatalf("got %v", err)
	}
	w.checkOutcomes(outcomes, "passed lost skipped")

	w.execute = nil
	w.options.Done = map[string]job.Outcome{"deploy": outcomes[0]}
	w.writeFile("main.c", "edited between the attempts")
	w.mustRun("passed passed passed", jobs...)
	w.checkCalls("execute test", "execute alert")
}

func TestAPredictionExecutesNothing(t *testing.T) {
	w := newWorld(t)
	w.mustRun("passed", newJob("lint"))

	build := newJob("build")
	build.Artifacts = []pipeline.Text{{Value: "out"}}
	manual := newJob("release")
	manual.Skip = "it is manual"
	alert := newJob("alert", "build")
	alert.When = pipeline.WhenFailed
	options, backend := w.prepare(handBuiltPlan{jobs: []*pipeline.Job{newJob("lint"), build, manual, alert}})
	forecasts, err := Predict(t.Context(), options, backend)
	must(t, err)

	var got []Decision
	for _, forecast := range forecasts {
		got = append(got, forecast.Decision)
	}
	if want := []Decision{Cached, Runs, Skipped, Depends}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	w.checkCalls()
}
