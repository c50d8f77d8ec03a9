package cache

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

var trustedShop = Namespace{Project: "shop", Scope: Trusted}

func forkOfShop(name string) Namespace {
	return Namespace{Project: "shop", Scope: Fork, Fork: NewForkID(name)}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newStore(t *testing.T) *cas.Store {
	store, err := cas.Open(t.TempDir())
	must(t, err)
	return store
}

// newSpec returns a job with one step, which may download from dl.test.
func newSpec() *job.Spec {
	downloads := job.Downloads{Hosts: []job.HostGlob{"dl.test"}, MaxAge: job.DownloadAge}
	return &job.Spec{Name: "build", Steps: []job.Step{{Name: "make", Run: "make", Downloads: downloads}}}
}

// passedResult returns the result of a job from newSpec that ran two hours ago.
func passedResult(spec *job.Spec) *job.Result {
	return &job.Result{Key: spec.Key(), Steps: []job.StepResult{passedStep().Result}}
}

func passedStep() Step {
	started := time.Now().Add(-2 * time.Hour)
	return Step{Execution: "execution", Result: job.StepResult{Name: "make", Status: job.Passed, Started: started}}
}

func TestWhichOutcomesAreReusable(t *testing.T) {
	cases := []struct {
		name   string
		change func(*job.Step, *job.Outcome)
		want   bool
	}{
		{"a pass", func(*job.Step, *job.Outcome) {}, true},
		{"a failure", func(_ *job.Step, o *job.Outcome) { o.Status = job.Failed }, false},
		{"a lost job", func(_ *job.Step, o *job.Outcome) { o.Status = job.Lost }, false},
		{"an allowed failure", func(_ *job.Step, o *job.Outcome) { o.Result.Steps[0].Status = job.Failed }, false},
		{"a disturbed step", func(_ *job.Step, o *job.Outcome) { o.Result.Steps[0].Disturbed = true }, false},
		{"a side effect", func(s *job.Step, _ *job.Outcome) { s.AlwaysRuns = "it deploys" }, false},
		{"a side effect only after a failure", func(s *job.Step, _ *job.Outcome) {
			s.AlwaysRuns = "it notifies"
			s.When = job.WhenFailed
		}, true},
		{"a download", func(_ *job.Step, o *job.Outcome) { o.Result.Steps[0].Reached = []job.Host{"dl.test"} }, true},
		{"a connection", func(_ *job.Step, o *job.Outcome) { o.Result.Steps[0].Reached = []job.Host{"a.test"} }, false},
		{"a crashed service", func(_ *job.Step, o *job.Outcome) {
			o.Services = []job.StepResult{{Status: job.Failed}}
		}, false},
	}
	for _, c := range cases {
		spec := newSpec()
		outcome := &job.Outcome{Status: job.Passed, Result: *passedResult(spec)}
		c.change(&spec.Steps[0], outcome)
		if got := Reusable(spec, outcome); got != c.want {
			t.Errorf("%s is reusable: %t", c.name, got)
		}
	}
}

func TestAResultThatIsNotReusableIsNotSaved(t *testing.T) {
	c := New(newStore(t), trustedShop)
	spec := newSpec()
	result := passedResult(spec)
	result.Steps[0].Disturbed = true
	must(t, c.Save(spec, result))
	if stored, _ := c.Load(spec.Key()); stored != nil {
		t.Errorf("got %+v", stored)
	}
}

// Each change but the last leaves the job's key as it was, so only the lookup can notice it.
func TestALookupAppliesTheJobsPresentRules(t *testing.T) {
	cases := []struct {
		name       string
		change     func(*job.Step)
		wantHit    bool
		wantReason string
	}{
		{"nothing", func(*job.Step) {}, true, ""},
		{"a longer age", func(s *job.Step) { s.MaxAge = 3 * time.Hour }, true, ""},
		{"a shorter age", func(s *job.Step) { s.MaxAge = time.Hour }, false, "last ran more than 1h0m0s ago"},
		{"a shorter age for downloads", func(s *job.Step) { s.Downloads.MaxAge = time.Hour }, false, "expired"},
		{"fewer hosts for downloads", func(s *job.Step) { s.Downloads.Hosts = nil }, false, "connected to dl.test"},
		{"the script", func(s *job.Step) { s.Run = "make all" }, false, ""},
	}
	c := New(newStore(t), trustedShop)
	stored := passedResult(newSpec())
	stored.Steps[0].Reached = []job.Host{"dl.test"}
	must(t, c.Save(newSpec(), stored))

	for _, test := range cases {
		spec := newSpec()
		test.change(&spec.Steps[0])
		result, reason := c.Lookup(spec)
		hasReason := strings.Contains(reason, test.wantReason) && (reason == "") == (test.wantReason == "")
		if (result != nil) != test.wantHit || !hasReason {
			t.Errorf("after changing %s: hit is %t, with the reason %q", test.name, result != nil, reason)
		}
	}
}

func TestAReusedResultHasTheStepsPresentNames(t *testing.T) {
	c := New(newStore(t), trustedShop)
	spec := newSpec()
	must(t, c.Save(spec, passedResult(spec)))

	spec.Steps[0].Name = "compile"
	result, _ := c.Lookup(spec)
	if result == nil || result.Steps[0].Name != "compile" || !result.Steps[0].Cached {
		t.Errorf("got %+v", result)
	}
}

func TestAResultThatHasLostABlobIsAMiss(t *testing.T) {
	dir := t.TempDir()
	store, err := cas.Open(dir)
	must(t, err)
	log, err := store.Put("text/plain", []byte("compiling"))
	must(t, err)
	c := New(store, trustedShop)
	spec := newSpec()
	result := passedResult(spec)
	result.Steps[0].Log = &log
	must(t, c.Save(spec, result))

	must(t, os.Remove(filepath.Join(dir, "blobs", "sha256", log.Digest.Encoded())))
	if found, reason := c.Lookup(spec); found != nil || reason != "its result was evicted" {
		t.Errorf("got %+v, %q", found, reason)
	}
}

func TestAForgottenResultStaysAwayUntilTheJobPassesAgain(t *testing.T) {
	c := New(newStore(t), trustedShop)
	spec := newSpec()
	if c.IsForgotten(spec.Key()) {
		t.Error("a job that has never run is forgotten")
	}

	must(t, c.Save(spec, passedResult(spec)))
	must(t, c.Forget(spec.Key()))
	if result, _ := c.Lookup(spec); result != nil || !c.IsForgotten(spec.Key()) {
		t.Errorf("after Forget, got %+v", result)
	}

	must(t, c.Save(spec, passedResult(spec)))
	if result, _ := c.Lookup(spec); result == nil || c.IsForgotten(spec.Key()) {
		t.Error("the new result is not found")
	}
}
