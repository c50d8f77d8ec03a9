package pipeline

import (
	"slices"
	"strings"
	"testing"
)

func fixedRun() *Run {
	return &Run{
		Vars:    map[string]string{"WORDS": `a b "c`},
		Event:   Event{Name: "push"},
		Git:     func() (Git, error) { return Git{SHA: "abc", Branch: "$(touch x); \""}, nil },
		Dirty:   func() (bool, error) { return false, nil },
		Changed: func(globs []string) (bool, error) { return slices.Contains(globs, "src"), nil },
	}
}

// bindOne loads a pipeline whose second job has the given body, and binds it to fixedRun. It returns that job.
func bindOne(t *testing.T, job string) (*Plan, *Job, Problems) {
	t.Helper()
	const head = `
params: {n: {type: number, default: 010}, f: {type: number, default: 1.20}, b: {type: boolean, default: True}}
defaults: {image: a, run: b}
jobs:
  need: {}
  job: `
	plan, problems := Load(Source{Name: "ingot.yml", Data: []byte(head + job)})
	if problems.Errors() > 0 {
		t.Fatalf("%s:\n%s", job, describe(problems))
	}
	jobs, problems, _ := plan.Bind(fixedRun())
	return plan, jobs[1], problems
}

func TestExpressions(t *testing.T) {
	for text, want := range map[string]string{
		"${{ params.f }} ${{ params.n }} ${{ params.b }}":       "1.20 010 true",
		"${{ params.n + 1 }} ${{ params.f > 1 }}":               "11 true",
		"${{ git.branch }}|${{ git.tag }}|${{ vars.UNSET }}":    "$(touch x); \"||",
		`${{ params["b"] ? "}}" : "" }}${{ '${{' }} git.sha }}`: "}}${{ git.sha }}",
		`${{ {"push": {"a": "x"}}[event.name].a }}`:             "x",
		"${{ 1000000.0 * 10.0 }} ${{ params.f / 8.0 }}":         "10000000 0.15",
		`${{ ["a", "b"].exists(git, git == "b") }}`:             "true",
		`${{ changed("./src/") }} ${{ changed(["docs"]) }}`:     "true false",
	} {
		_, job, problems := bindOne(t, "\n    env:\n      V: |-\n        "+text)
		got := job.Env[len(job.Env)-1].Value
		if got != want || len(problems) > 0 {
			t.Errorf("%s gives %q, want %q\n%s", text, got, want, describe(problems))
		}
	}
}

func TestAValueIsOneWordOfACommand(t *testing.T) {
	_, job, _ := bindOne(t,
		`{services: {db: {image: a, command: "serve --name=${{ vars.WORDS }} '${{ git.sha }} x'"}}}`)
	got := job.Services[0].Command
	want := []string{"serve", `--name=a b "c`, "abc x"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyAJobThatRunsNeedsValidValues(t *testing.T) {
	const image = `image: "tool:${{ git.tag }}"}`
	_, job, problems := bindOne(t, `{if: git.tag != "", `+image)
	if job.Skip == "" || len(problems) > 0 {
		t.Errorf("skipped for %q, with problems:\n%s", job.Skip, describe(problems))
	}

	_, _, problems = bindOne(t, "{"+image)
	if !strings.Contains(describe(problems), `"tool:" is not an image reference`) {
		t.Errorf("the problems are:\n%s", describe(problems))
	}
}

func TestResolveFillsInWhatNeedsGive(t *testing.T) {
	plan, job, _ := bindOne(t, `{needs: need, image: "tool:${{ needs.need.outputs.tag }}"}`)
	if !job.Deferred || job.Steps[0].Image.Ref != "" {
		t.Fatalf("before its need has ended, the job is %+v", job)
	}
	job, problems := plan.Resolve(job, func(string) Ending { return Ending{Outputs: map[string]string{"tag": "7"}} })
	if job.Deferred || job.Steps[0].Image.Ref != "tool:7" || len(problems) > 0 {
		t.Errorf("afterwards it is %+v\n%s", job, describe(problems))
	}
}

func TestMatrixInstances(t *testing.T) {
	plan, problems := Load(Source{Data: []byte(`defaults: {image: a, run: b}
jobs:
  all: {needs: m}
  m:
    matrix: {OS: [a, b], GO: [1.20, 1.3], exclude: {OS: b, GO: 1.3}, include: [{OS: c, EXTRA: x}]}
`)})
	var names []string
	for _, need := range plan.Job("all").Needs {
		names = append(names, need.Job)
	}
	wantNames := []string{"m[a,1.20]", "m[a,1.3]", "m[b,1.20]", "m[c,x]"}
	if !slices.Equal(names, wantNames) || len(problems) > 0 {
		t.Errorf("got %q\n%s", names, describe(problems))
	}

	env := plan.Job("m[c,x]").Env[1:]
	wantEnv := []Variable{{Name: "OS", Value: "c"}, {Name: "GO"}, {Name: "EXTRA", Value: "x"}}
	if !slices.Equal(env, wantEnv) {
		t.Errorf("the variables are %v", env)
	}
}

func FuzzExpression(f *testing.F) {
	f.Add(`git.branch == "main" && changed("src") ? string(event.number + 1) : vars["A"]`)
	f.Fuzz(func(t *testing.T, text string) {
		d := newDecoder(newDefinition())
		d.evaluator.setRun(fixedRun())
		d.exprContext = exprContext{run: fixedRun(), knownPass: bindPass}
		_, ok := d.decodeText(&node{kind: textNode, text: expressionOpen + text + expressionClose}, "it")
		if !ok && d.errors == 0 {
			t.Error("there is neither a value nor a message")
		}
	})
}
