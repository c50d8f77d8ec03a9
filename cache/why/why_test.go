package why

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// scripts returns the description of a job with one step for each script, which is also the step's name.
func scripts(runs ...string) *Description {
	description := &Description{Spec: &job.Spec{Name: "job"}, Steps: runs}
	for _, run := range runs {
		description.Spec.Steps = append(description.Spec.Steps, job.Step{Run: run})
	}
	return description
}

func TestStepsAreAligned(t *testing.T) {
	cases := []struct{ before, after, want string }{
		{"a b c", "a x b c", "step added: x"},
		{"a b c", "a c", "step removed: b"},
		{"a b c", "a x c", "step changed: x"},
		{"a b c", "x y c z", "step changed: x|step changed: y|step added: z"},
		{"a b", "b a", "step removed: a|step added: a"},
	}
	for _, c := range cases {
		earlier := scripts(strings.Fields(c.before)...)
		now := scripts(strings.Fields(c.after)...)
		got := compare(nil, earlier, Question{Description: now}).reasons
		if strings.Join(got, "|") != c.want {
			t.Errorf("from %s to %s: got %q", c.before, c.after, got)
		}
	}
}

// fill gives each list and pointer in a value one item. For each leaf of the value, it adds a function that changes
// the leaf to changes, under the leaf's path.
func fill(path string, v reflect.Value, changes map[string]func()) {
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			fill(path+"."+field.Name, value, changes)
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(path, v.Elem(), changes)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(path, v.Index(0), changes)
	case reflect.Map:
		changes[path] = func() { v.Set(reflect.ValueOf(map[string]string{"NAME": "private"})) }
	case reflect.String:
		v.SetString("old")
		changes[path] = func() { v.SetString("new") }
	case reflect.Bool:
		changes[path] = func() { v.SetBool(true) }
	default:
		changes[path] = func() { v.Set(reflect.ValueOf(1).Convert(v.Type())) }
	}
}

func TestEveryFieldOfTheKeyHasAReason(t *testing.T) {
	filled := func() (*Description, map[string]func()) {
		description := scripts("step")
		changes := map[string]func(){}
		fill("", reflect.ValueOf(description.Spec).Elem(), changes)
		return description, changes
	}
	oneChange := func(digest.Digest, int) ([]source.Change, bool) { return []source.Change{{Path: "file"}}, true }

	earlier, leaves := filled()
	for path := range leaves {
		now, changes := filled()
		changes[path]()
		// Artifacts are compared through their bundles, which the integration tests cover.
		if now.Spec.Key() == earlier.Spec.Key() || strings.HasPrefix(path, ".Steps.Artifacts") {
			continue
		}

		reasons := compare(nil, earlier, Question{Description: now, Diff: oneChange}).reasons
		got := strings.Join(reasons, "|")
		isUnexplained := strings.Contains(got, "another order")
		showsValue := strings.Contains(got, "private")
		showsJSONField := strings.Contains(got, "_")
		if isUnexplained || showsValue || showsJSONField {
			t.Errorf("%s: got %q", path, got)
		}
	}
}

func TestTheNearestResultIsChosenAndOutlastsFailures(t *testing.T) {
	blobs, err := cas.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	executions := Open(blobs, cache.Namespace{})
	execute := func(run string, status job.Status, description *Description) {
		end := executions.Begin(run, description)
		end(&job.Outcome{Status: status})
	}
	question := Question{Description: scripts("a", "b", "d")}

	execute("near", job.Passed, scripts("a", "b", "c"))
	execute("far", job.Passed, scripts("x", "y", "c"))
	got := executions.Explain(question)
	if got.Since != "near" || !slices.Equal(got.Reasons, []string{"step changed: d"}) {
		t.Errorf("got %+v", got)
	}

	for i := range 2 * maxExecutions {
		execute("failing", job.Failed, scripts("a", "b", fmt.Sprint(i)))
	}
	got = executions.Explain(question)
	if got.Since != "far" {
		t.Errorf("after many failures, got %+v", got)
	}

	executions.Begin("killed", question.Description)
	got = executions.Explain(question)
	if !strings.Contains(got.Reasons[0], "run killed began it") {
		t.Errorf("after a run that did not end, got %+v", got)
	}
}

func TestExecutionsInMemoryCarryOverToTheNextRun(t *testing.T) {
	first := InMemory(nil, nil)
	end := first.Begin("first", scripts("a"))
	end(&job.Outcome{Status: job.Passed, Result: job.Result{Host: "builder"}})

	second := InMemory(nil, first.Changed())
	got := second.Explain(Question{Description: scripts("b")})
	if got.Since != "first" || second.LastHost("job") != "builder" {
		t.Errorf("got %+v, on %q", got, second.LastHost("job"))
	}
	if len(second.Changed()) > 0 {
		t.Error("a run that has executed nothing has something to save")
	}
}

func FuzzDescription(f *testing.F) {
	seed, _ := json.Marshal(scripts("a", "b"))
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		var earlier Description
		if json.Unmarshal(data, &earlier) != nil || !earlier.isValid() || len(earlier.Artifacts) > 0 {
			return
		}
		unknown := func(digest.Digest, int) ([]source.Change, bool) { return nil, false }
		if len(compare(nil, &earlier, Question{Description: scripts("a"), Diff: unknown}).reasons) == 0 {
			t.Error("there is no reason")
		}
	})
}
