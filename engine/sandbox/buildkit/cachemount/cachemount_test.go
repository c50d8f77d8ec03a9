package cachemount

import (
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// newJob returns a job with a cache mount and one step.
func newJob(name string, step job.Step) *sandbox.Job {
	settings := job.Sandbox{Caches: []job.Cache{{Name: "out", Path: "/out"}}}
	return &sandbox.Job{
		Run:    "run",
		Source: "source",
		Spec:   &job.Spec{Name: name, Sandbox: settings, Steps: []job.Step{step}},
	}
}

func TestWhichJobsShareAVolume(t *testing.T) {
	plain := func(name, script string) *sandbox.Job { return newJob(name, job.Step{Run: script}) }
	changed := func(j *sandbox.Job, change func(*sandbox.Job)) *sandbox.Job {
		change(j)
		return j
	}
	otherRun := func(j *sandbox.Job) { j.Run = "other" }
	otherSource := func(j *sandbox.Job) { j.Source = "other" }
	cold := func(j *sandbox.Job) { j.Cold = true }
	withSecret := job.Step{Secrets: []job.Secret{{Name: "TOKEN"}}}

	for name, c := range map[string]struct {
		a, b *sandbox.Job
		want bool
	}{
		"other variables":           {plain("a", "A=1 go test"), plain("b", "A=2 go vet"), true},
		"other runs":                {plain("a", ""), changed(plain("a", ""), otherRun), true},
		"other source":              {plain("a", ""), changed(plain("a", ""), otherSource), false},
		"a cold run":                {plain("a", ""), changed(plain("a", ""), cold), false},
		"make with other targets":   {plain("a", "make one"), plain("b", "make two"), true},
		"make with other modes":     {plain("a", "make mode=debug"), plain("b", "make mode=release"), false},
		"wrappers with other modes": {plain("a", "A=1 npm run build"), plain("b", "A=2 npm run build"), false},
		"instances of a matrix":     {plain("a[1]", "A=1 go test"), plain("a[2]", "A=2 go test"), false},
		"a secret and none":         {newJob("a", withSecret), plain("b", ""), false},
		"a secret in one run":       {newJob("a", withSecret), newJob("b", withSecret), true},
		"a secret in two runs":      {newJob("a", withSecret), changed(newJob("a", withSecret), otherRun), false},
	} {
		got := sharingGroup(c.a, variablesOf(c.a.Spec)) == sharingGroup(c.b, variablesOf(c.b.Spec))
		if got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestWhenAStepIsOverwritten(t *testing.T) {
	debug := job.Step{Run: "make MODE=debug"}
	install := job.Step{Run: "npm ci", OwnInputs: true}
	for name, c := range map[string]struct {
		// The job "first" executes step. Then the job with the name laterJob executes later, under another key.
		step, later job.Step
		laterJob    string
		want        bool
	}{
		"by itself":                    {debug, debug, "first", true},
		"by its matrix":                {debug, debug, "first[2]", true},
		"by a job that builds alike":   {debug, debug, "second", false},
		"by a job with another mode":   {debug, job.Step{Run: "make MODE=release"}, "second", true},
		"by a job that does not build": {debug, job.Step{Run: "MODE=release ls"}, "second", false},
		"where it only installs":       {install, install, "first", false},
	} {
		t.Run(name, func(t *testing.T) {
			store, err := cas.Open(t.TempDir())
			if err != nil {
				t.Fatal(err)
			}
			records := cache.New(store, cache.Namespace{Project: "project"})
			execute := func(name string, step job.Step, key job.Key) *Mounts {
				j := newJob(name, step)
				j.Cache = records
				r := &Reservation{job: j, variables: variablesOf(j.Spec), volumes: map[string]string{"out": "volume"}}
				mounts := r.NewMounts()
				if err := mounts.NoteWriter(0, key); err != nil {
					t.Fatal(err)
				}
				return mounts
			}

			first := execute("first", c.step, "one")
			if first.IsOverwritten(0, "one") {
				t.Fatal("the step is overwritten at once")
			}
			execute(c.laterJob, c.later, "two")
			if got := first.IsOverwritten(0, "one"); got != c.want {
				t.Errorf("got %t", got)
			}
		})
	}
}

func TestWhenAnotherJobsCommitOverwritesAStep(t *testing.T) {
	build := job.Step{Run: "make build"}
	for name, c := range map[string]struct {
		// One job executes step with the source "one". Then another job runs laterScript with each of laterSources.
		step         job.Step
		laterScript  string
		laterSources []digest.Digest
		want         bool
	}{
		"the same commit":         {build, "make test", []digest.Digest{"one"}, false},
		"another commit":          {build, "make test", []digest.Digest{"two"}, true},
		"another commit and back": {build, "make test", []digest.Digest{"two", "one"}, true},
		"a job without a build":   {build, "ls", []digest.Digest{"two"}, false},
		"a step with inputs":      {job.Step{Run: "make deps", OwnInputs: true}, "make", []digest.Digest{"two"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			store, err := cas.Open(t.TempDir())
			if err != nil {
				t.Fatal(err)
			}
			execute := func(name string, step job.Step, source digest.Digest) *Mounts {
				j := newJob(name, step)
				j.Source = source
				j.Cache = cache.New(store, cache.Namespace{Project: "project"})
				mounts := (&Reservation{job: j, volumes: map[string]string{"out": "volume"}}).NewMounts()
				if err := mounts.NoteWriter(0, job.Key(name)); err != nil {
					t.Fatal(err)
				}
				return mounts
			}

			first := execute("first", c.step, "one")
			for _, source := range c.laterSources {
				execute("second", job.Step{Run: c.laterScript}, source)
			}
			if got := first.IsOverwritten(0, "first"); got != c.want {
				t.Errorf("got %t", got)
			}
		})
	}
}

func TestWhenAWatchedStepIsOverwritten(t *testing.T) {
	intact := []string{"/out"}
	for name, c := range map[string]struct {
		// The step executes under one key. Then laterJob executes it under another, and the daemon reports intact.
		laterJob string
		intact   []string
		isKilled bool
		want     bool
	}{
		"not by adding files":              {laterJob: "first", intact: intact},
		"not by another job's added files": {laterJob: "second", intact: intact},
		"by replacing files":               {laterJob: "first", want: true},
		"by another job":                   {laterJob: "second", want: true},
		"by a run that was killed":         {laterJob: "first", isKilled: true, want: true},
	} {
		t.Run(name, func(t *testing.T) {
			must := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			store, err := cas.Open(t.TempDir())
			must(err)
			begin := func(name string, key job.Key) *Mounts {
				j := newJob(name, job.Step{Run: "python build.py", OwnInputs: true})
				j.Cache = cache.New(store, cache.Namespace{Project: "project"})
				mounts := (&Reservation{job: j, volumes: map[string]string{"out": "volume"}}).NewMounts()
				must(mounts.NoteWriter(0, key))
				return mounts
			}

			first := begin("first", "one")
			must(first.NoteWrites(0, nil))
			if first.IsOverwritten(0, "one") {
				t.Fatal("the step is overwritten at once")
			}
			later := begin(c.laterJob, "two")
			if !c.isKilled {
				must(later.NoteWrites(0, c.intact))
			}
			if got := first.IsOverwritten(0, "one"); got != c.want {
				t.Errorf("got %t", got)
			}
		})
	}
}
