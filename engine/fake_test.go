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

// world is a project and a Backend that lives in memory. It implements all of the Backend's interfaces, and keeps a log
// of what the engine has asked of them. A test sets its fields between runs.
type world struct {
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

func newWorld(t *testing.T) *world {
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

	w := &world{t: t, root: root, parallel: 4, stored: map[job.Key]job.Result{}}
	w.options = Options{
		ID:        "run",
		Namespace: cache.Namespace{Project: "shop", Scope: cache.Local},
		Lock:      &images.Lock{},
		Blobs:     blobs,
		Images:    store,
		Events:    func(event job.Event) { w.events = append(w.events, event) },
	}
	return w
}

func (w *world) writeFile(name, content string) {
	must(w.t, os.WriteFile(filepath.Join(w.root, name), []byte(content), 0o644))
}

// prepare clears the log, and returns the arguments for a run of a plan.
func (w *world) prepare(plan Plan) (Options, Backend) {
	w.calls = nil
	w.events = nil
	w.tasks = map[string]*Task{}

	tree, err := source.List(w.t.Context(), source.Options{Root: w.root, Unfiltered: true})
	must(w.t, err)
	options := w.options
	options.Plan = plan
	options.Source = tree
	return options, Backend{
		Results:    w,
		Executor:   w,
		Gate:       w,
		Groups:     w,
		Secrets:    jobspec.GivenSecrets{},
		Registry:   w,
		Session:    SingleRun{},
		Executions: w.executions(),
		Parallel:   w.parallel,
	}
}

func (w *world) executions() *why.Executions { return why.Open(w.options.Blobs, w.options.Namespace) }

func (w *world) runPlan(ctx context.Context, plan Plan) ([]job.Outcome, error) {
	options, backend := w.prepare(plan)
	return Run(ctx, options, backend)
}

func (w *world) run(jobs ...*pipeline.Job) ([]job.Outcome, error) {
	return w.runPlan(w.t.Context(), handBuiltPlan{jobs: jobs})
}

// mustRun runs some jobs, and fails unless the run has no error and its outcomes are as wanted; see checkOutcomes.
func (w *world) mustRun(want string, jobs ...*pipeline.Job) []job.Outcome {
	w.t.Helper()
	outcomes, err := w.run(jobs...)
	must(w.t, err)
	w.checkOutcomes(outcomes, want)
	return outcomes
}

// checkOutcomes compares outcomes with a text that has one word for each: its status, "cached" or "allowed".
func (w *world) checkOutcomes(outcomes []job.Outcome, want string) {
	w.t.Helper()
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
		w.t.Fatalf("the outcomes are %q, want %q\n%+v", got, want, outcomes)
	}
}

// checkCalls fails unless the latest run has made exactly these calls, in this order.
func (w *world) checkCalls(want ...string) {
	w.t.Helper()
	if !slices.Equal(w.calls, want) {
		w.t.Errorf("the calls are %q, want %q", w.calls, want)
	}
}

// checkWhy fails unless an outcome has exactly one reason.
func (w *world) checkWhy(outcome job.Outcome, want string) {
	w.t.Helper()
	if !slices.Equal(outcome.Why, []string{want}) {
		w.t.Errorf("the reasons of %s are %q, want %q", outcome.Name, outcome.Why, want)
	}
}

func (w *world) log(call string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls = append(w.calls, call)
}

// failJobs makes the named jobs fail when they execute.
func (w *world) failJobs(names ...string) {
	w.execute = func(_ context.Context, task *Task) (job.Outcome, error) {
		if slices.Contains(names, task.Spec.Name) {
			return failed(job.Failure{Message: "exit code 1"}), nil
		}
		return job.Outcome{Status: job.Passed}, nil
	}
}

func (w *world) StandIn(name string) (StandIn, bool) {
	outcome, found := w.standIns[name]
	return NewStandIn(outcome), found
}

func (w *world) Lookup(_ context.Context, spec *job.Spec, accept func(*job.Result) bool) (*job.Result, string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	result, found := w.stored[spec.Key()]
	if !found || !accept(&result) {
		return nil, ""
	}
	return &result, ""
}

func (w *world) Reuse(_ context.Context, spec *job.Spec, result *job.Result, _ func(job.Event)) (job.Outcome, error) {
	w.log("reuse " + spec.Name)
	return job.Outcome{Status: job.Passed, Cached: true, Result: *result}, nil
}

func (w *world) Record(description *why.Description) func(*job.Outcome) {
	return w.executions().Begin(w.options.ID, description)
}

func (w *world) Check([]hosts.Need) error { return w.hostErr }

func (w *world) Refusal(*pipeline.Job) *job.Failure { return nil }

func (w *world) Fetch(context.Context, *Task) error { return nil }

func (w *world) Execute(ctx context.Context, task *Task) (job.Outcome, error) {
	w.log("execute " + task.Spec.Name)
	outcome := job.Outcome{Status: job.Passed}
	var err error
	if w.execute != nil {
		outcome, err = w.execute(ctx, task)
	}
	outcome.Result.Key = task.Spec.Key()

	w.mu.Lock()
	defer w.mu.Unlock()
	w.tasks[task.Spec.Name] = task
	if err == nil && cache.Reusable(task.Spec, &outcome) {
		w.stored[task.Spec.Key()] = outcome.Result
	}
	return outcome, err
}

func (w *world) Admit(_ context.Context, j *pipeline.Job) (*job.Failure, error) {
	return w.refusals[j.Name], nil
}

func (w *world) Join(ctx context.Context, name, _ string, waiting func(string)) (Membership, string, error) {
	w.log("join " + name)
	if w.join != nil {
		return w.join(ctx, waiting)
	}
	return HeldGroup(func() { w.log("leave " + name) }), "", nil
}

// NotePass logs only the passes of jobs that have joined a group, to keep the other tests' logs short.
func (w *world) NotePass(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if slices.Contains(w.calls, "join "+name) {
		w.calls = append(w.calls, "note "+name)
	}
}

func (w *world) HasPassed(_, name string) (bool, error) {
	return slices.Contains(w.passedByNewer, name), nil
}

func (w *world) Resolve(ctx context.Context, ref images.Ref) (images.Resolution, error) {
	return w.options.Images.Resolve(ctx, ref)
}

func (w *world) PreparePush(_ context.Context, name string, _ *job.Image, _ images.Ref) error {
	w.log("push " + name)
	return nil
}
