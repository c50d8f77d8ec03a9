package runner

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/cache/bundle"
	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/job"
)

var (
	errLost   = errors.New("the sandbox is lost")
	withToken = []job.Secret{{Name: "TOKEN", Env: "TOKEN"}}
)

// neverStarts returns a process that the sandbox fails to start.
func neverStarts(err error) behaviour {
	return func(context.Context, sandbox.Script) (sandbox.Termination, error) { return sandbox.Termination{}, err }
}

// isLost is a process that the sandbox loses after its start.
func isLost(_ context.Context, script sandbox.Script) (sandbox.Termination, error) {
	script.Monitor.Started()
	return sandbox.Termination{}, errLost
}

func TestWhenDecidesWhichStepsRun(t *testing.T) {
	steps := []job.Step{
		{Name: "first"},
		{Name: "next"},
		{Name: "rescue", When: job.WhenFailed},
		{Name: "tidy", When: job.WhenAlways},
		{Name: "off", When: job.WhenAlways, Skip: true},
	}
	t.Run("after a pass", func(t *testing.T) {
		f := newFixture(t, steps...)
		f.execute("")
		f.wantCalls("run first", "run next", "skip rescue", "run tidy", "skip off")
	})
	t.Run("after a failure", func(t *testing.T) {
		f := newFixture(t, steps...)
		f.step("first", fails)
		f.step("rescue", exits(sandbox.Exit{Code: 2}))
		outcome := f.execute(`step "first" failed with exit code 1`)
		f.wantCalls("run first", "skip next", "run rescue", "run tidy", "skip off")
		f.wantStatuses(outcome, job.Failed, job.Skipped, job.Failed, job.Passed, job.Skipped)
	})
	t.Run("after a failure that is allowed", func(t *testing.T) {
		f := newFixture(t, slices.Clone(steps)...)
		f.spec.Steps[0].AllowFailure = true
		f.step("first", fails)
		outcome := f.execute("")
		f.wantCalls("run first", "run next", "skip rescue", "run tidy", "skip off")
		if len(outcome.Warnings) != 1 || !outcome.Result.Steps[0].Allowed {
			t.Errorf("got %+v", outcome)
		}
	})
}

func TestAStepIsRetriedUntilItPasses(t *testing.T) {
	f := newFixture(t, job.Step{Name: "flaky", Retries: 5}, job.Step{Name: "next"})
	// What a process that failed has exported is dropped, and the secret in it does not keep the step from reuse.
	f.step("flaky", exits(sandbox.Exit{Code: 1, Env: []byte("A=" + token)}, "no newline"), passes)
	f.execute("")
	f.wantCalls("run flaky", "run flaky", "run next")
	f.wantStored("forget result", "save flaky", "save next", "save result")
	if want := "no newline\ningot: step \"flaky\" failed with exit code 1; attempt 2 of 6\n"; f.shown.String() != want {
		t.Errorf("the log is %q", &f.shown)
	}
}

func TestAJobIsRetriedFromItsFirstStep(t *testing.T) {
	f := newFixture(t, job.Step{Name: "first"}, job.Step{Name: "flaky", Retries: 1}, job.Step{Name: "last"})
	f.spec.Retries = 1
	f.step("flaky", fails, fails, fails, fails, passes)
	outcome := f.execute("exit code 1")
	oneAttempt := []string{"run first", "run flaky", "run flaky", "skip last"}
	f.wantCalls(slices.Concat(oneAttempt, oneAttempt)...)
	if outcome.Attempts != 2 || len(outcome.Earlier) != 2 {
		t.Errorf("there were %d attempts, and earlier %+v", outcome.Attempts, outcome.Earlier)
	}
}

func TestAnErrorRestartsAJobOnlyBeforeAnyProcess(t *testing.T) {
	for name, c := range map[string]struct {
		processes []behaviour
		wantRuns  int
		wantErr   error
	}{
		"once":              {[]behaviour{neverStarts(errLost)}, 2, nil},
		"not twice":         {[]behaviour{neverStarts(errLost), neverStarts(errLost)}, 2, errLost},
		"after a start":     {[]behaviour{isLost}, 1, errLost},
		"for a known fault": {[]behaviour{neverStarts(fault.WithFix(errLost, "mend it"))}, 1, errLost},
		"on a full disk":    {[]behaviour{exits(sandbox.Exit{Code: 1, DiskFull: true})}, 1, syscall.ENOSPC},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, job.Step{Name: "only", Retries: 3})
			f.spec.Retries = 3
			f.step("only", c.processes...)
			outcome, err := f.runner.Execute(t.Context(), f.task)
			if !errors.Is(err, c.wantErr) || len(f.box.calls) != c.wantRuns || outcome.Attempts != 1 {
				t.Errorf("got %v after %q, in attempt %d", err, f.box.calls, outcome.Attempts)
			}
			if err != nil && !strings.HasPrefix(err.Error(), "explained: ") {
				t.Errorf("the sandbox has not explained %q", err)
			}
		})
	}
}

func TestAStepThatCannotStartFailsItsJob(t *testing.T) {
	f := newFixture(t, job.Step{Name: "only"})
	f.step("only", func(context.Context, sandbox.Script) (sandbox.Termination, error) {
		return sandbox.Termination{Failure: &job.Failure{Message: "no such user"}}, nil
	})
	f.wantStatuses(f.execute("no such user"), job.Failed)
}

func TestWhatIsStored(t *testing.T) {
	for name, c := range map[string]struct {
		arrange func(f *fixture)
		failure string
		want    []string
	}{
		"a pass": {
			arrange: func(*fixture) {},
			want:    []string{"forget result", "save a", "save b", "save c", "save result"},
		},
		"a failure": {
			arrange: func(f *fixture) { f.step("b", fails) },
			failure: "exit code 1",
			want:    []string{"forget result", "save a", "revoke b"},
		},
		"a failure that is allowed": {
			arrange: func(f *fixture) {
				f.spec.Steps[1].AllowFailure = true
				f.step("b", fails)
			},
			want: []string{"forget result", "save a", "revoke b"},
		},
		"a step that always runs": {
			arrange: func(f *fixture) { f.spec.Steps[1].AlwaysRuns = "it deploys" },
			want:    []string{"forget result", "save a"},
		},
		"a connection to the outside": {
			arrange: func(f *fixture) { f.box.connections = map[string][]job.Host{"b": {"example.com"}} },
			want:    []string{"forget result", "save a", "abandon b"},
		},
		"a download": {
			arrange: func(f *fixture) {
				f.box.connections = map[string][]job.Host{"b": {"Example.com"}}
				f.spec.Steps[1].Downloads.Hosts = []job.HostGlob{"example.com"}
			},
			want: []string{"forget result", "save a", "save b", "save c", "save result"},
		},
		"a secret in $INGOT_ENV": {
			arrange: func(f *fixture) { f.step("b", exits(sandbox.Exit{Env: []byte("A=" + token)})) },
			want:    []string{"forget result", "save a", "save result"},
		},
		"a secret in $INGOT_OUTPUT": {
			arrange: func(f *fixture) { f.step("b", exits(sandbox.Exit{Outputs: []byte("a=" + token)})) },
			failure: "holds a secret",
			want:    []string{"forget result", "save a", "revoke b"},
		},
		"a cache mount that was missed": {
			arrange: func(f *fixture) { f.step("b", exits(sandbox.Exit{Spared: true})) },
			want:    []string{"forget result", "save a", "save result"},
		},
		"a service": {
			arrange: func(f *fixture) { f.spec.Steps[1].Services = []job.Service{{Name: "db"}} },
			want:    []string{"forget result", "save a", "save result"},
		},
		"a rebuild": {
			arrange: func(f *fixture) { f.runner.Rebuild = true },
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, job.Step{Name: "a"}, job.Step{Name: "b"}, job.Step{Name: "c"})
			c.arrange(f)
			f.execute(c.failure)
			f.wantStored(c.want...)
		})
	}
}

func TestNoResultIsStoredWithoutItsEvidence(t *testing.T) {
	f := newFixture(t, job.Step{Name: "only"})
	f.task.Witness = func(*job.Outcome, error) error { return errLost }
	if _, err := f.runner.Execute(t.Context(), f.task); !errors.Is(err, errLost) {
		t.Errorf("got %v", err)
	}
	f.wantStored("forget result", "save only")
}

func TestARebuildSkipsSideEffects(t *testing.T) {
	f := newFixture(t, job.Step{Name: "build"}, job.Step{
		Name:       "deploy",
		AlwaysRuns: "it deploys",
		When:       job.WhenAlways,
	})
	f.runner.Rebuild = true
	f.box.records = map[string]cache.Step{"build": {}}
	f.execute("")
	f.wantCalls("run build", "skip deploy")
}

func TestAReusedStepPassesOnItsExports(t *testing.T) {
	f := newFixture(t, job.Step{Name: "install"}, job.Step{Name: "test", Own: []string{"B"}})
	f.box.records = map[string]cache.Step{"install": {
		Env:     map[string]string{"A": "1", "B": "2"},
		Outputs: map[string]string{"version": "3"},
		Result:  job.StepResult{Name: "install", Status: job.Passed, Cached: true},
	}}
	var exported []string
	f.step("test", func(ctx context.Context, script sandbox.Script) (sandbox.Termination, error) {
		exported = script.Exported
		return passes(ctx, script)
	})
	outcome := f.execute("")
	f.wantCalls("reuse install", "run test")
	if !slices.Equal(exported, []string{"A=1"}) || outcome.Result.Outputs["version"] != "3" {
		t.Errorf("the step got %q, and the outputs are %q", exported, outcome.Result.Outputs)
	}
}

func TestNoStepIsReusedAfterOneThatConnected(t *testing.T) {
	f := newFixture(t, job.Step{Name: "fetch"}, job.Step{Name: "use"})
	f.box.connections = map[string][]job.Host{"fetch": {job.Host(token + ".example.com")}}
	f.box.records = map[string]cache.Step{"use": {}}
	outcome := f.execute("")
	f.wantCalls("run fetch", "run use")
	if reached := outcome.Result.Steps[0].Reached; len(reached) != 1 || strings.Contains(string(reached[0]), token) {
		t.Errorf("the step has reached %q", reached)
	}
}

func TestADisturbedStepRunsAgainUnlessItHasEffects(t *testing.T) {
	disturbed := exits(sandbox.Exit{Disturbed: true})
	f := newFixture(t, job.Step{Name: "make"})
	f.step("make", disturbed)
	f.execute("")
	f.wantCalls("run make", "run make")
	f.wantStored("forget result", "save make", "save result")

	f = newFixture(t, job.Step{Name: "publish"})
	f.step("publish", disturbed)
	f.box.connections = map[string][]job.Host{"publish": {"example.com"}}
	outcome := f.execute("")
	f.wantCalls("run publish")
	f.wantStored("forget result")
	if len(outcome.Warnings) != 1 {
		t.Errorf("the warnings are %q", outcome.Warnings)
	}
}

func TestSecretsAreMaskedInLogsAndReports(t *testing.T) {
	f := newFixture(t, job.Step{Name: "only"})
	f.spec.Reports = []job.Report{{Kind: "files", Globs: []string{"report"}}}
	f.step("only", exits(sandbox.Exit{Code: 1}, "it is ", token, "\n"))
	f.box.files = fstest.MapFS{"workspace/report": {Data: []byte("with " + token)}}
	outcome := f.execute("exit code 1")

	var stored strings.Builder
	if err := f.runner.Blobs.Copy(&stored, outcome.Result.Steps[0].Log.Digest); err != nil {
		t.Fatal(err)
	}
	err := bundle.Walk(f.runner.Blobs, outcome.Result.Reports, func(_ archive.Entry, content io.Reader) error {
		_, err := io.Copy(&stored, content)
		return err
	})
	if err != nil || stored.String() != "it is ***\nwith ***" || f.shown.String() != "it is ***\n" {
		t.Errorf("%q is stored, and %q shown (%v)", &stored, &f.shown, err)
	}
}

func TestArtifactsAreChecked(t *testing.T) {
	// The secret lies across two chunks.
	large := strings.Repeat(" ", chunkSize-5) + token
	for name, c := range map[string]struct {
		files   fstest.MapFS
		failure string
	}{
		"clean":              {fstest.MapFS{"workspace/dist/a": {Data: []byte("a")}}, ""},
		"no match":           {fstest.MapFS{"workspace/other": {}}, `the artifact "dist" matches nothing`},
		"no workspace":       {fstest.MapFS{}, `the artifact "dist" matches nothing`},
		"a secret in a file": {fstest.MapFS{"workspace/dist/a": {Data: []byte(large)}}, "dist/a holds the value of"},
		"a secret in a name": {fstest.MapFS{"workspace/dist/" + token: {}}, "dist/*** holds the value of"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, job.Step{Name: "only", Secrets: withToken})
			f.spec.Artifacts = []string{"dist"}
			f.box.files = c.files
			outcome := f.execute(c.failure)
			if isStored := outcome.Result.Artifacts != nil; isStored != (c.failure == "") {
				t.Errorf("the artifacts are %+v", outcome.Result.Artifacts)
			}
		})
	}
}

func TestABuildGivesTheJobItsImage(t *testing.T) {
	step := job.Step{Name: "image", Build: &job.Build{}, Retries: 1}
	oldest := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	f := newFixture(t, step)
	f.box.built = sandbox.Built{Image: &job.Image{}, OldestLayer: oldest}
	if result := f.execute("").Result; result.Image == nil || !result.Steps[0].Started.Equal(oldest) {
		t.Errorf("got %+v", result)
	}

	f = newFixture(t, step)
	f.box.built = sandbox.Built{OutOfMemory: true, Code: 137, OldestLayer: oldest}
	f.execute("ran out of memory and was killed (exit code 137)")
	f.wantCalls("build image")
}

type unusedTerminal struct{ sandbox.Terminal }

func TestDebugOpensAShellOnlyForAFinalFailure(t *testing.T) {
	f := newFixture(t, job.Step{Name: "lint", AllowFailure: true}, job.Step{Name: "test"})
	f.spec.Retries = 1
	f.runner.Terminal = unusedTerminal{}
	f.step("lint", fails, fails)
	f.step("test", fails, fails)
	f.execute("exit code 1")
	f.wantCalls("run lint", "run test", "run lint", "run test", "shell test")
}

func TestAShellRunsNoStepAndStoresNothing(t *testing.T) {
	f := newFixture(t,
		job.Step{Name: "install", Image: "a"},
		job.Step{Name: "test", Image: "a", Services: []job.Service{{Name: "db"}}},
		job.Step{Name: "pack", Image: "b"},
	)
	f.runner.Terminal = unusedTerminal{}
	f.task.Shell = true
	f.execute("")
	f.wantCalls("skip install", "skip test", "skip pack", "start db", "shell test", "stop db")
	f.wantStored()
}
