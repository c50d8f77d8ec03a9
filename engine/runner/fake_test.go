package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// token is the value of the secret TOKEN in every fixture.
const token = "correct-horse-battery"

// behaviour stands in for one process of a step.
type behaviour func(ctx context.Context, script sandbox.Script) (sandbox.Termination, error)

// exits returns a process that prints some output, and ends as given.
func exits(exit sandbox.Exit, output ...string) behaviour {
	return func(_ context.Context, script sandbox.Script) (sandbox.Termination, error) {
		script.Monitor.Started()
		defer script.Monitor.Stopped()
		_, err := io.WriteString(script.Monitor, strings.Join(output, ""))
		return sandbox.Termination{Exit: &exit}, err
	}
}

var (
	passes = exits(sandbox.Exit{})
	fails  = exits(sandbox.Exit{Code: 1})
)

// fakeSandbox runs nothing. It implements every interface from sandbox.Sandbox to sandbox.Attempt, and notes what the
// runner asks of it.
type fakeSandbox struct {
	// processes holds, by the name of a step, what each of its processes does in turn. Any further process passes.
	processes map[string][]behaviour
	// records holds the earlier executions that steps can reuse, by their names.
	records map[string]cache.Step
	// connections holds the hosts that steps connect to, by their names.
	connections map[string][]job.Host
	// built is how every build ends.
	built sandbox.Built
	// failedChecks is how many readiness checks fail before one passes.
	failedChecks int
	files        fstest.MapFS

	spec *job.Spec
	// current is the name of the step that has begun last.
	current string
	// calls lists what the runner has asked for, as in "run test". stored lists what it has done with the caches.
	calls, stored []string
}

func (f *fakeSandbox) Results(*cache.Cache) sandbox.Results { return fakeResults{f} }

func (f *fakeSandbox) Reserve(_ context.Context, j *sandbox.Job) (sandbox.Reservation, error) {
	f.spec = j.Spec
	return f, nil
}

func (f *fakeSandbox) Explain(_ context.Context, _ *sandbox.Job, err error) error {
	return fmt.Errorf("explained: %w", err)
}

func (f *fakeSandbox) Release() {}

func (f *fakeSandbox) Attempt(
	ctx context.Context,
	_ sandbox.Reporter,
	use func(context.Context, sandbox.Attempt) error,
) error {
	return use(ctx, f)
}

func (f *fakeSandbox) BeginStep(_ context.Context, index int, _ map[digest.Digest]archive.Files) (sandbox.Step, error) {
	f.current = f.spec.Steps[index].Name
	return fakeStep{f}, nil
}

func (f *fakeSandbox) NewService(_ context.Context, spec *job.Service) (sandbox.Service, error) {
	return &fakeService{box: f, name: spec.Name}, nil
}

func (f *fakeSandbox) Connections(context.Context) (sandbox.Connections, error) {
	return sandbox.Connections{BySteps: f.connections[f.current]}, nil
}

func (f *fakeSandbox) Files(context.Context) (sandbox.Filesystem, error) {
	return fakeFiles{f.files}, nil
}

func (f *fakeSandbox) Shell(_ context.Context, shell sandbox.Shell) (int, error) {
	f.calls = append(f.calls, "shell "+f.spec.Steps[shell.Step].Name)
	return 0, nil
}

// fakeResults implements sandbox.Results.
type fakeResults struct{ box *fakeSandbox }

func (r fakeResults) Forget(job.Key) error {
	r.box.stored = append(r.box.stored, "forget result")
	return nil
}

func (r fakeResults) Save(*job.Spec, *job.Result) error {
	r.box.stored = append(r.box.stored, "save result")
	return nil
}

// fakeStep implements sandbox.Step and sandbox.StepCache for the current step.
type fakeStep struct{ box *fakeSandbox }

func (s fakeStep) noteCall(verb string) { s.box.calls = append(s.box.calls, verb+" "+s.box.current) }

func (s fakeStep) noteStored(verb string) error {
	s.box.stored = append(s.box.stored, verb+" "+s.box.current)
	return nil
}

func (s fakeStep) Skip() { s.noteCall("skip") }

func (s fakeStep) Run(ctx context.Context, script sandbox.Script) (sandbox.Termination, error) {
	s.noteCall("run")
	queue := s.box.processes[s.box.current]
	if len(queue) == 0 {
		return passes(ctx, script)
	}
	s.box.processes[s.box.current] = queue[1:]
	return queue[0](ctx, script)
}

func (s fakeStep) Build(_ context.Context, build sandbox.Build) (sandbox.Built, error) {
	s.noteCall("build")
	build.Monitor.Started()
	build.Monitor.Stopped()
	return s.box.built, nil
}

func (s fakeStep) Cache() sandbox.StepCache { return s }

func (s fakeStep) Reuse(_ context.Context, replay func(cache.Step) error) (bool, error) {
	record, found := s.box.records[s.box.current]
	if !found {
		return false, nil
	}
	s.noteCall("reuse")
	return true, replay(record)
}

func (s fakeStep) Save(cache.Step) error                     { return s.noteStored("save") }
func (s fakeStep) Abandon(context.Context, cache.Step) error { return s.noteStored("abandon") }
func (s fakeStep) Revoke() error                             { return s.noteStored("revoke") }
func (s fakeStep) Close()                                    {}

// fakeService implements sandbox.Service. It never exits by itself.
type fakeService struct {
	box    *fakeSandbox
	name   string
	checks int
}

func (s *fakeService) Start(context.Context, io.Writer) error {
	s.box.calls = append(s.box.calls, "start "+s.name)
	return nil
}

func (s *fakeService) Check(context.Context) error {
	s.checks++
	if s.checks <= s.box.failedChecks {
		return errors.New("connection refused")
	}
	return nil
}

func (s *fakeService) Exited() <-chan struct{} { return nil }
func (s *fakeService) Ending() (string, bool)  { return "", false }
func (s *fakeService) Stop(context.Context)    { s.box.calls = append(s.box.calls, "stop "+s.name) }

// fakeFiles implements sandbox.Filesystem.
type fakeFiles struct{ root fstest.MapFS }

func (f fakeFiles) ReadDir(ctx context.Context, folder string) ([]sandbox.File, error) {
	entries, err := f.root.ReadDir(strings.TrimPrefix(folder, "/"))
	if err != nil {
		return nil, err
	}
	var files []sandbox.File
	for _, entry := range entries {
		file, err := f.Stat(ctx, folder+"/"+entry.Name())
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

func (f fakeFiles) Stat(_ context.Context, name string) (sandbox.File, error) {
	info, err := fs.Stat(f.root, strings.TrimPrefix(name, "/"))
	if err != nil {
		return sandbox.File{}, err
	}
	return sandbox.File{Name: info.Name(), Mode: info.Mode(), Size: info.Size()}, nil
}

func (f fakeFiles) ReadAt(_ context.Context, name string, offset, length int) ([]byte, error) {
	return f.root[strings.TrimPrefix(name, "/")].Data[offset : offset+length], nil
}

// fixture executes one job in a fakeSandbox.
type fixture struct {
	*testing.T
	spec   job.Spec
	box    fakeSandbox
	runner Runner
	task   Task
	// shown collects the output that the job's events carry.
	shown strings.Builder
}

func newFixture(t *testing.T, steps ...job.Step) *fixture {
	blobs, err := cas.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{
		T:    t,
		spec: job.Spec{Name: "job", Steps: steps, Timeout: time.Hour},
		box:  fakeSandbox{processes: map[string][]behaviour{}},
	}
	f.task = Task{Spec: &f.spec, Sandbox: &f.box}
	f.runner = Runner{Blobs: blobs, Secrets: map[string]string{"TOKEN": token}, Events: f.show}
	return f
}

func (f *fixture) show(event job.Event) {
	if output, ok := event.(job.Output); ok {
		f.shown.Write(output.Data)
	}
}

// step says what the processes of a step do, in turn.
func (f *fixture) step(name string, processes ...behaviour) { f.box.processes[name] = processes }

// execute runs the job. It must fail with the given text in its message, or pass if the text is empty.
func (f *fixture) execute(failure string) job.Outcome {
	f.Helper()
	outcome, err := f.runner.Execute(f.Context(), f.task)
	if err != nil {
		f.Fatal(err)
	}
	got := ""
	if outcome.Failure != nil {
		got = outcome.Failure.Message
	}
	if (got == "") != (failure == "") || !strings.Contains(got, failure) {
		f.Fatalf("the failure is %q, want %q", got, failure)
	}
	return outcome
}

func (f *fixture) wantCalls(want ...string) {
	f.Helper()
	if !slices.Equal(f.box.calls, want) {
		f.Errorf("the calls are %q, want %q", f.box.calls, want)
	}
}

func (f *fixture) wantStored(want ...string) {
	f.Helper()
	if !slices.Equal(f.box.stored, want) {
		f.Errorf("the caches got %q, want %q", f.box.stored, want)
	}
}

func (f *fixture) wantStatuses(outcome job.Outcome, want ...job.Status) {
	f.Helper()
	var got []job.Status
	for _, step := range outcome.Result.Steps {
		got = append(got, step.Status)
	}
	if !slices.Equal(got, want) {
		f.Errorf("the steps have ended as %q, want %q", got, want)
	}
}
