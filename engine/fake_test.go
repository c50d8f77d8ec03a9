package engine

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/cache/why"
	"github.com/ingot-ci/ingot/engine/hosts"
	"github.com/ingot-ci/ingot/engine/jobspec"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// testImage is the image of every job in these tests. It is imported from a folder, and never runs.
const testImage = "base:1"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newJob returns a job with one step, which sees the whole source.
func newJob(name string, needs ...string) *pipeline.Job {
	step := pipeline.Step{Name: "script", Run: name, Image: pipeline.Image{Ref: testImage}}
	j := &pipeline.Job{Name: name, Steps: []pipeline.Step{step}}
	for _, need := range needs {
		j.Needs = append(j.Needs, pipeline.Need{Job: need, Artifacts: true})
	}
	return j
}

// handBuiltPlan is a Plan that comes from no file, as another front end would supply it.
type handBuiltPlan struct {
	jobs []*pipeline.Job
	// resolve changes a copy of each deferred job.
	resolve func(j *pipeline.Job, ended func(need string) pipeline.Ending) pipeline.Problems
}

func (p handBuiltPlan) Jobs() []*pipeline.Job { return p.jobs }

func (p handBuiltPlan) Parameters() map[string]string { return nil }

func (p handBuiltPlan) Resolve(j *pipeline.Job, ended func(string) pipeline.Ending) (*pipeline.Job, pipeline.Problems) {
	if !j.Deferred {
		return j, nil
	}
	resolved := *j
	resolved.Deferred = false
	problems := p.resolve(&resolved, ended)
	return &resolved, problems
}

// fixture is a project and a Backend in memory. It implements all of the Backend's interfaces, and keeps a log
// of what the engine has asked of them. A test sets its fields between runs.
type fixture struct {
	t       *testing.T
	root    string
	options Options

	// execute stands in for a job's steps. Without it every job passes.
	execute func(ctx context.Context, task *Task) (job.Outcome, error)
	// join stands in for taking a concurrency group. Without it every group is free.
	join func(ctx context.Context, waiting func(holder string)) (Membership, string, error)
	// hostErr is what the check of the hosts returns.
	hostErr  error
	parallel int
	standIns map[string]job.Outcome
	refusals map[string]*job.Failure
	// passedByNewer holds the jobs that a newer run has passed.
	passedByNewer []string

	mu     sync.Mutex
	stored map[job.Key]job.Result
	// calls is the log of the latest run, with entries such as "execute build".
	calls  []string
	tasks  map[string]*Task
	events []job.Event
}

func newFixture(t *testing.T) *fixture {
	root := t.TempDir()
	files := fstest.MapFS{"main.c": {Data: []byte("first")}, "Dockerfile": {Data: []byte("FROM scratch\n")}}
	must(t, os.CopyFS(root, files))

	blobs, err := cas.Open(t.TempDir())
	must(t, err)
	store, err := images.New(images.Options{Blobs: blobs, Offline: true})
	must(t, err)
	ref, err := images.ParseRef(testImage)
	must(t, err)
	_, err = store.Import(t.Context(), images.Import{Ref: ref, Path: root})
	must(t, err)

	f := &fixture{t: t, root: root, parallel: 4, stored: map[job.Key]job.Result{}}
	f.options = Options{
		ID:        "run",
		Namespace: cache.Namespace{Project: "shop", Scope: cache.Local},
		Lock:      &images.Lock{},
		Blobs:     blobs,
		Images:    store,
		Events:    func(event job.Event) { f.events = append(f.events, event) },
	}
	return f
}

func (f *fixture) writeFile(name, content string) {
	must(f.t, os.WriteFile(filepath.Join(f.root, name), []byte(content), 0o644))
}

// prepare clears the log, and returns the arguments for a run of a plan.
func (f *fixture) prepare(plan Plan) (Options, Backend) {
	f.calls = nil
	f.events = nil
	f.tasks = map[string]*Task{}

	tree, err := source.List(f.t.Context(), source.Options{Root: f.root, Unfiltered: true})
	must(f.t, err)
	options := f.options
	options.Plan = plan
	options.Source = tree
	return options, Backend{
		Results:    f,
		Executor:   f,
		Gate:       f,
		Groups:     f,
		Secrets:    jobspec.GivenSecrets{},
		Registry:   f,
		Session:    SingleRun{},
		Executions: f.executions(),
		Parallel:   f.parallel,
	}
}

func (f *fixture) executions() *why.Executions { return why.Open(f.options.Blobs, f.options.Namespace) }

func (f *fixture) runPlan(ctx context.Context, plan Plan) ([]job.Outcome, error) {
	options, backend := f.prepare(plan)
	return Run(ctx, options, backend)
}

func (f *fixture) run(jobs ...*pipeline.Job) ([]job.Outcome, error) {
	return f.runPlan(f.t.Context(), handBuiltPlan{jobs: jobs})
}

// mustRun runs some jobs, and fails unless the run has no error and its outcomes are as wanted; see checkOutcomes.
func (f *fixture) mustRun(want string, jobs ...*pipeline.Job) []job.Outcome {
	f.t.Helper()
	outcomes, err := f.run(jobs...)
	must(f.t, err)
	f.checkOutcomes(outcomes, want)
	return outcomes
}

// checkOutcomes compares outcomes with a text that has one word for each: its status, "cached" or "allowed".
func (f *fixture) checkOutcomes(outcomes []job.Outcome, want string) {
	f.t.Helper()
	var words []string
	for _, outcome := range outcomes {
		switch {
		case outcome.Cached:
			words = append(words, "cached")
		case outcome.Allowed:
			words = append(words, "allowed")
		default:
			words = append(words, string(outcome.Status))
		}
	}
	if got := strings.Join(words, " "); got != want {
		f.t.Fatalf("the outcomes are %q, want %q\n%+v", got, want, outcomes)
	}
}

// checkCalls fails unless the latest run has made exactly these calls, in this order.
func (f *fixture) checkCalls(want ...string) {
	f.t.Helper()
	if !slices.Equal(f.calls, want) {
		f.t.Errorf("the calls are %q, want %q", f.calls, want)
	}
}

// checkWhy fails unless an outcome has exactly one reason.
func (f *fixture) checkWhy(outcome job.Outcome, want string) {
	f.t.Helper()
	if !slices.Equal(outcome.Why, []string{want}) {
		f.t.Errorf("the reasons of %s are %q, want %q", outcome.Name, outcome.Why, want)
	}
}

func (f *fixture) log(call string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls = append(f.calls, call)
}

// failJobs makes the named jobs fail when they execute.
func (f *fixture) failJobs(names ...string) {
	f.execute = func(_ context.Context, task *Task) (job.Outcome, error) {
		if slices.Contains(names, task.Spec.Name) {
			return failed(job.Failure{Message: "exit code 1"}), nil
		}
		return job.Outcome{Status: job.Passed}, nil
	}
}

func (f *fixture) StandIn(name string) (StandIn, bool) {
	outcome, found := f.standIns[name]
	return NewStandIn(outcome), found
}

func (f *fixture) Lookup(_ context.Context, spec *job.Spec, accept func(*job.Result) bool) (*job.Result, string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	result, found := f.stored[spec.Key()]
	if !found || !accept(&result) {
		return nil, ""
	}
	return &result, ""
}

func (f *fixture) Reuse(_ context.Context, spec *job.Spec, result *job.Result, _ func(job.Event)) (job.Outcome, error) {
	f.log("reuse " + spec.Name)
	return job.Outcome{Status: job.Passed, Cached: true, Result: *result}, nil
}

func (f *fixture) Record(description *why.Description) func(*job.Outcome) {
	return f.executions().Begin(f.options.ID, description)
}

func (f *fixture) Check([]hosts.Requirements) error { return f.hostErr }

func (f *fixture) Refusal(*pipeline.Job) *job.Failure { return nil }

func (f *fixture) Fetch(context.Context, *Task) error { return nil }

func (f *fixture) Execute(ctx context.Context, task *Task) (job.Outcome, error) {
	f.log("execute " + task.Spec.Name)
	outcome := job.Outcome{Status: job.Passed}
	var err error
	if f.execute != nil {
		outcome, err = f.execute(ctx, task)
	}
	outcome.Result.Key = task.Spec.Key()

	f.mu.Lock()
	defer f.mu.Unlock()
	f.tasks[task.Spec.Name] = task
	if err == nil && cache.Reusable(task.Spec, &outcome) {
		f.stored[task.Spec.Key()] = outcome.Result
	}
	return outcome, err
}

func (f *fixture) Admit(_ context.Context, j *pipeline.Job) (*job.Failure, error) {
	return f.refusals[j.Name], nil
}

func (f *fixture) Join(ctx context.Context, name, _ string, waiting func(string)) (Membership, string, error) {
	f.log("join " + name)
	if f.join != nil {
		return f.join(ctx, waiting)
	}
	return HeldGroup(func() { f.log("leave " + name) }), "", nil
}

// NotePass logs only the passes of jobs that have joined a group, to keep the other tests' logs short.
func (f *fixture) NotePass(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if slices.Contains(f.calls, "join "+name) {
		f.calls = append(f.calls, "note "+name)
	}
}

func (f *fixture) HasPassed(_, name string) (bool, error) {
	return slices.Contains(f.passedByNewer, name), nil
}

func (f *fixture) Resolve(ctx context.Context, ref images.Ref) (images.Resolution, error) {
	return f.options.Images.Resolve(ctx, ref)
}

func (f *fixture) PreparePush(_ context.Context, name string, _ *job.Image, _ images.Ref) error {
	f.log("push " + name)
	return nil
}
