package standalone

import (
	"testing"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/engine/schedule"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fixedPlan is a plan without parameters, whose jobs wait for no value.
type fixedPlan []*pipeline.Job

func (p fixedPlan) Jobs() []*pipeline.Job { return p }

func (fixedPlan) Parameters() map[string]string { return map[string]string{} }

func (fixedPlan) Resolve(j *pipeline.Job, _ func(string) pipeline.Ending) (*pipeline.Job, pipeline.Problems) {
	return j, nil
}

// newOptions returns the options for a run of some jobs on a branch, in an empty home.
func newOptions(t *testing.T, jobs ...*pipeline.Job) Options {
	blobs, err := cas.Open(t.TempDir())
	must(t, err)
	return Options{Options: engine.Options{
		ID:        "run",
		Plan:      fixedPlan(jobs),
		Namespace: cache.Namespace{Project: "shop", Scope: cache.Branch},
		Blobs:     blobs,
		Events:    func(job.Event) {},
	}}
}

func acceptAll(*job.Result) bool { return true }

// save stores a result for a job without steps, with the namespace's scope as the name of its run.
func save(t *testing.T, options Options, namespace cache.Namespace, spec *job.Spec) {
	result := &job.Result{Key: spec.Key(), Run: string(namespace.Scope)}
	must(t, cache.New(options.Blobs, namespace).Save(spec, result))
}

func TestALookupFallsBackOnTrustedResultsUnlessTheJobHasFailedHere(t *testing.T) {
	options := newOptions(t)
	results := newRun(t.Context(), options).backend.Results
	spec := &job.Spec{Name: "build"}
	scopeFound := func(accept func(*job.Result) bool) string {
		result, _ := results.Lookup(t.Context(), spec, accept)
		if result == nil {
			return "none"
		}
		return result.Run
	}

	save(t, options, options.Namespace.Trusted(), spec)
	if got := scopeFound(acceptAll); got != "trusted" {
		t.Errorf("with only a trusted result, got %s", got)
	}

	save(t, options, options.Namespace, spec)
	if got := scopeFound(acceptAll); got != "branch" {
		t.Errorf("with a result of its own, got %s", got)
	}
	if got := scopeFound(func(result *job.Result) bool { return result.Run != "branch" }); got != "trusted" {
		t.Errorf("with its own result rejected, got %s", got)
	}
	if got := scopeFound(func(*job.Result) bool { return false }); got != "none" {
		t.Errorf("with all results rejected, got %s", got)
	}

	must(t, cache.New(options.Blobs, options.Namespace).Forget(spec.Key()))
	if got := scopeFound(acceptAll); got != "none" {
		t.Errorf("after a failure, got %s", got)
	}
}

func TestARebuildReusesNothingAndShowsTheJobsThatItLeavesOutAsSkipped(t *testing.T) {
	leftOut := &pipeline.Job{Name: "version", Skip: "it is not rebuilt", Steps: []pipeline.Step{{Name: "script"}}}
	options := newOptions(t, leftOut)
	original := job.Outcome{Name: "version", Status: job.Lost}
	original.Result.Outputs = map[string]string{"version": "1.2"}
	options.Rebuild = map[string]job.Outcome{"version": original}
	r := newRun(t.Context(), options)

	spec := &job.Spec{Name: "build"}
	save(t, options, options.Namespace, spec)
	if result, _ := r.backend.Results.Lookup(t.Context(), spec, acceptAll); result != nil {
		t.Errorf("got %+v", result)
	}

	standIn, found := r.backend.Results.StandIn("version")
	if !found || standIn.Ending != schedule.Passed || standIn.Outcome.Result.Outputs["version"] != "1.2" {
		t.Errorf("later jobs get %+v", standIn)
	}
	shown := r.present(standIn.Outcome)
	if shown.Status != job.Skipped || shown.Why[0] != leftOut.Skip || len(shown.Result.Steps) != 1 {
		t.Errorf("the user sees %+v", shown)
	}
}
