package standalone

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

var watchedJob = &pipeline.Job{Name: "test"}

func specWithScript(script string) *job.Spec {
	step := job.Step{Run: script, Secrets: []job.Secret{{Name: "TOKEN"}}}
	return &job.Spec{Name: watchedJob.Name, Steps: []job.Step{step}}
}

func newWatch(t *testing.T) Options {
	options := newOptions(t, watchedJob)
	options.Session = NewSession(t.Context())
	return options
}

// doInNewRun has the next run of a watch do the watched job.
func doInNewRun(ctx context.Context, options Options, spec *job.Spec, work engine.Work) (job.Outcome, error) {
	return newRun(ctx, options).session.Do(ctx, watchedJob, spec, options.Events, work)
}

// leaveRunning starts the watched job in a run that an edit then ends. The job goes on with rest.
func leaveRunning(t *testing.T, options Options, spec *job.Spec, rest engine.Work) {
	ctx, edit := context.WithCancel(t.Context())
	runHasEnded := make(chan struct{})
	_, err := doInNewRun(ctx, options, spec, func(ctx context.Context, emit func(job.Event)) (job.Outcome, error) {
		emit(job.StepStarted{})
		emit(job.Output{Data: []byte("seen")})
		edit()
		<-runHasEnded
		return rest(ctx, emit)
	})
	close(runHasEnded)
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("the first run ends with %v", err)
	}
}

func TestTheNextRunTakesOverAnUnaffectedJobWithTheOutputThatNoRunHasSeen(t *testing.T) {
	options := newWatch(t)
	spec := specWithScript("make test")
	hasWritten := make(chan struct{})
	leaveRunning(t, options, spec, func(_ context.Context, emit func(job.Event)) (job.Outcome, error) {
		emit(job.Output{Data: []byte("unseen")})
		close(hasWritten)
		return job.Outcome{Status: job.Passed}, nil
	})
	<-hasWritten

	var got []string
	options.Events = func(event job.Event) {
		switch event := event.(type) {
		case job.StepStarted:
			got = append(got, "started")
		case job.Output:
			got = append(got, string(event.Data))
		}
	}
	outcome, err := doInNewRun(t.Context(), options, spec, nil)
	if err != nil || outcome.Status != job.Passed || !slices.Equal(got, []string{"started", "unseen"}) {
		t.Errorf("got %+v and %v, after the events %q", outcome, err, got)
	}
}

func TestAnEditedJobStartsOnlyOnceItsPredecessorHasStopped(t *testing.T) {
	options := newWatch(t)
	hasStopped := false
	waitForCancel := func(ctx context.Context, _ func(job.Event)) (job.Outcome, error) {
		<-ctx.Done()
		hasStopped = true
		return job.Outcome{}, ctx.Err()
	}
	leaveRunning(t, options, specWithScript("make test"), waitForCancel)

	successor := func(context.Context, func(job.Event)) (job.Outcome, error) {
		if !hasStopped {
			t.Error("two forms of the job run at once")
		}
		return job.Outcome{Status: job.Passed}, nil
	}
	outcome, err := doInNewRun(t.Context(), options, specWithScript("make check"), successor)
	if err != nil || outcome.Status != job.Passed || !options.Session.Idle() {
		t.Errorf("got %+v, %v", outcome, err)
	}
}

func TestAFailedJobIsRepeatedOnlyIfSomethingCouldChangeItsEnd(t *testing.T) {
	options := newWatch(t)
	executions := 0
	fail := func(context.Context, func(job.Event)) (job.Outcome, error) {
		executions++
		return job.Outcome{Status: job.Failed}, nil
	}
	spec := specWithScript("make test")
	runAndCount := func(after string, want int) {
		outcome, err := doInNewRun(t.Context(), options, spec, fail)
		if err != nil || outcome.Status != job.Failed || executions != want {
			t.Errorf("after %s: got %+v and %v, with %d executions", after, outcome, err, executions)
		}
	}

	runAndCount("the start", 1)
	runAndCount("an edit elsewhere", 1)
	spec.Retries = 2
	runAndCount("a change of retries", 2)
	options.Secrets = map[string]string{"TOKEN": "renewed"}
	runAndCount("a change of a secret", 3)
}
