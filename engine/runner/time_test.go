package runner

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/job"
)

// These tests run on the fake clock of synctest, and so take no real time.

// takes returns a process that passes after a while, unless it reaches its limit or is cancelled first.
func takes(duration time.Duration) behaviour {
	return func(ctx context.Context, script sandbox.Script) (sandbox.Termination, error) {
		script.Monitor.Started()
		defer script.Monitor.Stopped()
		exit := &sandbox.Exit{}
		select {
		case <-time.After(duration):
		case <-time.After(script.Limit):
			exit.Code = sandbox.TimedOutCode
		case <-ctx.Done():
			exit = &sandbox.Exit{Code: 143, Env: []byte("LEFT=over")}
		}
		return sandbox.Termination{Exit: exit}, nil
	}
}

// hangs is a process that heeds neither its limit nor TERM.
func hangs(_ context.Context, script sandbox.Script) (sandbox.Termination, error) {
	script.Monitor.Started()
	<-script.Kill.Done()
	return sandbox.Termination{}, script.Kill.Err()
}

// executeCanceled runs the job, cancels it after a second, and also returns how long it has gone on after that.
func (f *fixture) executeCanceled() (job.Outcome, time.Duration) {
	f.Helper()
	ctx, cancel := context.WithCancel(f.Context())
	defer cancel()
	time.AfterFunc(time.Second, cancel)
	began := time.Now()
	outcome, err := f.runner.Execute(ctx, f.task)
	if !errors.Is(err, context.Canceled) {
		f.Fatalf("got %v", err)
	}
	return outcome, time.Since(began) - time.Second
}

func TestACancelLeavesOnlyTheStepsThatAlwaysRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t,
			job.Step{Name: "work", Retries: 1},
			job.Step{Name: "rescue", When: job.WhenFailed},
			job.Step{Name: "tidy", When: job.WhenAlways},
			job.Step{Name: "later"},
		)
		f.spec.Retries = 1
		f.step("work", takes(time.Minute))
		f.step("tidy", func(ctx context.Context, script sandbox.Script) (sandbox.Termination, error) {
			if ctx.Err() != nil || len(script.Exported) != 1 || !script.Unrepeatable {
				t.Errorf("the clean-up got %+v, and %v", script, ctx.Err())
			}
			return passes(ctx, script)
		})
		outcome, _ := f.executeCanceled()
		f.wantCalls("run work", "skip rescue", "run tidy")
		f.wantStatuses(outcome, job.Canceled, job.Skipped, job.Passed)
		f.wantStored("forget result")
	})
}

func TestNothingIsCleanedUpBeforeAStepHasStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, job.Step{Name: "work"}, job.Step{Name: "tidy", When: job.WhenAlways})
		f.step("work", func(_ context.Context, script sandbox.Script) (sandbox.Termination, error) {
			<-script.Kill.Done()
			return sandbox.Termination{}, script.Kill.Err()
		})
		outcome, took := f.executeCanceled()
		f.wantCalls("run work")
		f.wantStatuses(outcome)
		if took != 0 {
			t.Errorf("the job has gone on for %s", took)
		}
	})
}

func TestACancelledJobEndsWithinItsGrace(t *testing.T) {
	for name, c := range map[string]struct {
		cleanup behaviour
		want    time.Duration
	}{
		"a slow clean-up gets TERM":  {takes(time.Minute), cleanupGrace},
		"one that hangs gets killed": {hangs, Grace},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, job.Step{Name: "work"}, job.Step{Name: "tidy", When: job.WhenAlways})
				f.step("work", takes(time.Minute))
				f.step("tidy", c.cleanup)
				outcome, took := f.executeCanceled()
				f.wantStatuses(outcome, job.Canceled, job.Canceled)
				if took != c.want {
					t.Errorf("the job has gone on for %s", took)
				}
			})
		})
	}
}

func TestAnAbortGivesNoGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, job.Step{Name: "work"})
		abort, stop := context.WithTimeout(t.Context(), 2*time.Second)
		defer stop()
		f.task.Abort = abort
		f.step("work", hangs)
		if _, took := f.executeCanceled(); took != time.Second {
			t.Errorf("the job has gone on for %s", took)
		}
	})
}

func TestStepsShareTheJobsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t,
			job.Step{Name: "first"},
			job.Step{Name: "second", Retries: 1},
			job.Step{Name: "tidy", When: job.WhenAlways},
		)
		f.step("first", takes(40*time.Minute))
		f.step("second", takes(40*time.Minute))
		f.step("tidy", takes(timeAfterFailure-time.Second))
		outcome := f.execute(`the job timed out after 1h0m0s, in step "second" (exit code 124)`)
		f.wantCalls("run first", "run second", "run tidy")
		f.wantStatuses(outcome, job.Passed, job.Failed, job.Passed)
	})
}

func TestAStepThatIgnoresItsLimitIsKilled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, job.Step{Name: "only", Timeout: time.Minute})
		f.step("only", hangs)
		result := f.execute(`step "only" timed out after 1m0s`).Result.Steps[0]
		if result.ExitCode != sandbox.TimedOutCode || result.Duration != time.Minute+killDelay {
			t.Errorf("got %+v", result)
		}
	})
}

func TestTheCodeOfATimeOutAloneIsNone(t *testing.T) {
	f := newFixture(t, job.Step{Name: "only"})
	f.step("only", exits(sandbox.Exit{Code: sandbox.TimedOutCode}))
	f.execute("failed with exit code 124")
}

func TestStepsWaitForTheirServices(t *testing.T) {
	step := job.Step{Name: "test", Services: []job.Service{{Name: "db", Ready: []string{"ping"}}}}
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, step)
		f.box.failedChecks = 6
		began := time.Now()
		f.execute("")
		f.wantCalls("start db", "run test", "stop db")
		const pauses = (25 + 75 + 175 + 375 + 500 + 500) * time.Millisecond
		if took := time.Since(began).Round(time.Millisecond); took != pauses {
			t.Errorf("the checks have taken %s", took)
		}
	})
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, step)
		f.box.failedChecks = 1000
		f.execute("service db was not ready within 1m0s: connection refused")
		f.wantCalls("start db", "skip test", "stop db")
	})
}
