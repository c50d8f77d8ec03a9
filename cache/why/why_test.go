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

func scripts(runs ...string) *Description {
	d := &Description{Spec: &job.Spec{Name: "job"}, Steps: runs}
	for _, run := range runs {
		d.Spec.Steps = append(d.Spec.Steps, job.Step{Run: run})
	}
	return d
}

func TestStepsAreAligned(t *testing.T) {
	for change, want := range map[string]string{
		"a b c > a x b c": "step added: x",
		"a b c > a c":     "step removed: b",
		"a b c > a x c":   "step changed: x",
		"a b c > x y c z": "step changed: x|step changed: y|step added: z",
		"a b > b a":       "step removed: a|step added: a",
	} {
		before, after, _ := strings.Cut(change, " > ")
		got := compare(nil, scripts(strings.Fields(before)...), Question{
			Description: scripts(strings.Fields(after)...),
		})
		if strings.Join(got.reasons, "|") != want {
			t.Errorf("%s: got %q", change, got.reasons)
		}
	}
}

// fill gives a value one item in each list and pointer, and adds a way to change each leaf.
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
		d := scripts("step")
		changes := map[string]func(){}
		fill("", reflect.ValueOf(d.Spec).Elem(), changes)
		return d, changes
	}
	earlier, all := filled()
	for path := range all {
		now, changes := filled()
		// Artifacts are compared through their bundles, in the transcripts.
		changes[path]()
		if now.Spec.Key() == earlier.Spec.Key() || strings.HasPrefix(path, ".Steps.Artifacts") {
			continue
		}
		got := strings.Join(compare(nil, earlier, Question{
			Description: now,
			Diff: func(digest.Digest, int) ([]source.Change, bool) {
				return []source.Change{{Path: "file"}}, true
			},
		}).reasons, "|")
		if strings.Contains(got, "another order") || strings.Contains(got, "private") || strings.Contains(got, "_") {
			t.Errorf("%s: got %q", path, got)
		}
	}
}

func TestTheNearestResultIsChosenAndOutlastsFailures(t *testing.T) {
	blobs, err := cas.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	n := Open(blobs, cache.Namespace{})
	n.Begin("near", scripts("a", "b", "c"))(&job.Outcome{Status: job.Passed})
	n.Begin("far", scripts("x", "y", "c"))(&job.Outcome{Status: job.Passed})
	question := Question{Description: scripts("a", "b", "d")}
	if got := n.Explain(question); got.Since != "near" || !slices.Equal(got.Reasons, []string{"step changed: d"}) {
		t.Errorf("got %+v", got)
	}
	for i := range 2 * remembered {
		n.Begin("failing", scripts("a", "b", fmt.Sprint(i)))(&job.Outcome{Status: job.Failed})
	}
	if got := n.Explain(question); got.Since != "far" {
		t.Errorf("after many failures, got %+v", got)
	}
	n.Begin("killed", question.Description)
	if got := n.Explain(question); !strings.Contains(got.Reasons[0], "run killed began it") {
		t.Errorf("after a run that did not end, got %+v", got)
	}
}

func FuzzDescription(f *testing.F) {
	seed, _ := json.Marshal(scripts("a", "b"))
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		var earlier Description
		if json.Unmarshal(data, &earlier) != nil || !earlier.isWhole() || len(earlier.Artifacts) > 0 {
			return
		}
		unknown := func(digest.Digest, int) ([]source.Change, bool) { return nil, false }
		if len(compare(nil, &earlier, Question{Description: scripts("a"), Diff: unknown}).reasons) == 0 {
			t.Error("there is no reason")
		}
	})
}
