package local

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ingot-ci/ingot/internal/frontend"
	"github.com/ingot-ci/ingot/internal/project"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/pipeline"
)

// jobList is a pipeline of a made-up format, whose file jobs.txt has the name of a job on each line.
type jobList []string

func (jobList) Name() string                        { return "" }
func (jobList) Triggers() pipeline.Triggers         { return pipeline.Triggers{} }
func (jobList) Declared() []pipeline.Parameter      { return nil }
func (jobList) Parameters() map[string]string       { return nil }
func (jobList) OpenEnded() bool                     { return false }
func (l jobList) Line(pos pipeline.Position) string { return l[pos.Line-1] }

func (l jobList) Contents() map[string][]byte {
	return map[string][]byte{"jobs.txt": []byte(strings.Join(l, "\n"))}
}

func (l jobList) Jobs() []*pipeline.Job {
	var jobs []*pipeline.Job
	for _, name := range l {
		jobs = append(jobs, l.Job(name))
	}
	return jobs
}

func (l jobList) Job(name string) *pipeline.Job {
	index := slices.Index(l, name)
	if index < 0 {
		return nil
	}
	return &pipeline.Job{Name: name, Group: name, Pos: pipeline.Position{File: "jobs.txt", Line: index + 1}}
}

func (l jobList) Bind(run *pipeline.Run) (frontend.Plan, pipeline.Problems, error) {
	var plan jobListPlan
	for _, name := range run.Jobs {
		plan = append(plan, l.Job(name))
	}
	return plan, nil, nil
}

type jobListPlan []*pipeline.Job

func (p jobListPlan) Jobs() []*pipeline.Job       { return p }
func (jobListPlan) Parameters() map[string]string { return nil }

func (jobListPlan) Resolve(j *pipeline.Job, _ func(string) pipeline.Ending) (*pipeline.Job, pipeline.Problems) {
	return j, nil
}

// loadJobList returns a project in an empty folder, with a jobList as its pipeline.
func loadJobList(t *testing.T, names ...string) *Loaded {
	root := t.TempDir()
	loaded := withLock(project.Project{Root: root, File: filepath.Join(root, "jobs.txt")})
	loaded.Parsed = jobList(names)
	return loaded
}

type silentDisplay struct{}

func (silentDisplay) Notice(string)                        {}
func (silentDisplay) ProjectFound(context.Context, string) {}
func (silentDisplay) Problems(*Loaded, map[string]string)  {}

func TestThePlanOfAnotherFrontEndReachesTheEngine(t *testing.T) {
	run := &Run{display: silentDisplay{}}
	run.Loaded = loadJobList(t, "lint", "test")
	run.Context = &pipeline.Run{Jobs: []string{"test"}}
	list := func() (*source.Tree, error) { return source.List(t.Context(), source.Options{Root: run.Loaded.Root}) }
	acceptAll := func([]*pipeline.Job, givenSecrets) pipeline.Problems { return nil }

	if err := run.selectJobs(t.Context(), runInputs{source: list}, acceptAll); err != nil {
		t.Fatal(err, run.Loaded.Problems)
	}

	plan, isOwn := run.engineOptions.Plan.(jobListPlan)
	if !isOwn || len(plan) != 1 || plan[0].Name != "test" {
		t.Errorf("the engine gets %#v", run.engineOptions.Plan)
	}
}

func TestTheFilesOfAnotherFrontEndMakeTheDefinitionForAServer(t *testing.T) {
	definition := loadJobList(t, "lint", "test").Definition()
	if definition.File != "jobs.txt" || string(definition.Files["jobs.txt"]) != "lint\ntest" {
		t.Errorf("got %+v", definition)
	}
}
