package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// requireAgreement fails unless a run did what its plan said, for the same reasons.
func requireAgreement(t testing.TB, plan, run runDocument) {
	t.Helper()
	for i, planned := range plan.Jobs {
		job := run.Jobs[i]
		did := "run"
		if job.Cached {
			did = "cached"
		} else if job.Status == "skipped" {
			did = "skipped"
		}
		// Without a key, the plan knows only some of the reasons.
		if planned.Status != "depends" && planned.Status != did ||
			planned.Key != "" && (planned.Key != job.Key || !slices.Equal(planned.Why, job.Why)) {
			t.Fatalf("the plan says\n%+v, but the run\n%+v", planned, job)
		}
	}
}

// planned implements `planned CODE ARGS...`. It runs `ingot plan`, `ingot run`, which must end with the code, and
// `ingot why`. All three must agree.
func (s *script) planned(args []string) {
	s.ingot(slices.Concat([]string{"plan", "--json"}, args[1:]))
	plan := decode[runDocument](s.t, s.lastRun)
	s.exits(slices.Concat([]string{args[0], "ingot", "run", "--json"}, args[1:]))
	run := decode[runDocument](s.t, s.lastRun)
	requireAgreement(s.t, plan, run)
	s.ts.Check(s.ts.Exec("ingot", "why", "--json"))
	for i, told := range decode[runDocument](s.t, s.ts.ReadFile("stdout")).Jobs {
		if job := run.Jobs[i]; !job.Cached && !slices.Equal(told.Why, job.Why) {
			s.ts.Fatalf("`why` says %q, but the run %q", told.Why, job.Why)
		}
	}
}

// why implements `why JOB PATTERN...`, which matches all reasons of a job in the last run, one pattern for each.
func (s *script) why(args []string) {
	got := s.job(args[0]).Why
	matches := func(reason, pattern string) bool { return regexp.MustCompile("^" + pattern + "$").MatchString(reason) }
	if !slices.EqualFunc(got, args[1:], matches) {
		s.ts.Fatalf("the reasons are %q, want %q", got, args[1:])
	}
}

func TestTraceNestsStepsInTheirJobs(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	env.writePipeline("  first: {steps: [echo a, touch b], artifacts: b}\n  second: {needs: first, run: 'false'}\n")
	env.start("run", "--trace", "trace.json").exits(1)
	type event struct {
		Name, Cat, Ph string
		Ts, Dur, Tid  int
		Args          struct{ Status string }
	}
	jobs := map[int]event{}
	steps := []string{}
	for _, e := range decode[struct{ TraceEvents []event }](t, env.read("trace.json")).TraceEvents {
		job := jobs[e.Tid]
		switch e.Cat {
		case "job":
			jobs[e.Tid] = e
		case "step", "wait":
			steps = append(steps, job.Name+": "+e.Name+" "+e.Args.Status)
			if e.Ph != "X" || e.Ts < job.Ts || e.Ts+e.Dur > job.Ts+job.Dur {
				t.Errorf("%+v is not inside %+v", e, job)
			}
		}
	}
	want := "first: preparing files |first: echo a passed|first: touch b passed|first: saving artifacts |" +
		"second: preparing files |second: false failed"
	if got := strings.Join(steps, "|"); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	// The trace is not source.
	env.start("run", "--trace", "trace.json", "first").exits(0).waitFor("1 cached")
	for _, args := range [][]string{{"init", "-q"}, {"add", "ingot.yml"}} {
		git := exec.Command("git", args...)
		git.Dir = env.project
		git.Env = env.vars
		must(t, git.Run())
	}
	env.start("run", "--trace", "ingot.yml").exits(2).waitFor("never writes to the source")
}

func TestJobsStartByTheirEarlierDurations(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	env.writePipeline("  quick: {run: 'true'}\n  slow: {run: 'true'}\n")
	env.mustRun("run")
	// The test writes the slow job's duration into its record, as a busy machine can make any job slow.
	notes, _ := filepath.Glob(filepath.Join(env.home(), "store", "notes", "*"))
	run := decode[runDocument](t, env.mustRun("run", "--json"))
	for _, name := range notes {
		if note, _ := os.ReadFile(name); strings.Contains(string(note), run.Jobs[1].Key) {
			slow := regexp.MustCompile(`"duration_ns":\d+`).ReplaceAll(note, []byte(`"duration_ns":3600000000000`))
			must(t, os.WriteFile(name, slow, 0o600))
		}
	}
	log := env.start("run", "--no-cache", "-j", "1").exits(0).stderr.String()
	if !strings.HasPrefix(log, "slow") {
		t.Errorf("the slow job is not the first:\n%s", log)
	}
}
