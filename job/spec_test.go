package job

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"
)

// exempt lists the fields that are in no key. None of them changes what a step that passes can see or do.
var exempt = []string{
	".Timeout",
	".Retries",
	".Steps[0].Retries",
	".Steps[0].Name",
	".Steps[0].Timeout",
	".Steps[0].MaxAge",             // Lookup compares it with the stored times.
	".Steps[0].Downloads.Hosts[0]", // Lookup compares it with the hosts that were reached.
	".Steps[0].Downloads.SiteHosts[0]",
	".Steps[0].Downloads.MaxAge",
}

// notInStepKey lists the fields that concern only the job as a whole, and so are in the job's key and not in a
// step's.
var notInStepKey = []string{".Name", ".Artifacts[0]", ".Reports[0].Kind", ".Reports[0].Globs[0]"}

// leaves gives each list and pointer in a value one item. For each leaf of the value, it calls visit with the
// leaf's path and a function that changes the leaf.
func leaves(t *testing.T, path string, v reflect.Value, visit func(path string, change func())) {
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			leaves(t, path+"."+field.Name, value, visit)
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		leaves(t, path, v.Elem(), visit)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		leaves(t, path+"[0]", v.Index(0), visit)
	case reflect.Map:
		visit(path, func() { v.Set(reflect.ValueOf(map[string]string{"changed": ""})) })
	case reflect.String:
		visit(path, func() { v.SetString("changed") })
	case reflect.Bool:
		visit(path, func() { v.SetBool(true) })
	case reflect.Uint8:
		visit(path, func() { v.SetUint(1) })
	case reflect.Int, reflect.Int64:
		visit(path, func() { v.SetInt(1) })
	default:
		t.Fatalf("%s has a kind that this test cannot change", path)
	}
}

func TestEveryFieldIsInTheKeyUnlessExempt(t *testing.T) {
	var spec Spec
	changes := map[string]func(){}
	leaves(t, "", reflect.ValueOf(&spec).Elem(), func(path string, change func()) { changes[path] = change })
	for path, change := range changes {
		key := spec.Key()
		stepKey := spec.StepKey(0, "")
		change()

		wantInJobKey := !slices.Contains(exempt, path)
		isInJobKey := spec.Key() != key
		if isInJobKey != wantInJobKey {
			t.Errorf("%s: in the job's key is %t", path, isInJobKey)
		}
		wantInStepKey := wantInJobKey && !slices.Contains(notInStepKey, path)
		isInStepKey := spec.StepKey(0, "") != stepKey
		if isInStepKey != wantInStepKey {
			t.Errorf("%s: in the step's key is %t", path, isInStepKey)
		}
	}
	if spec.StepKey(0, "one") == spec.StepKey(0, "other") {
		t.Error("a step's key does not depend on the step before")
	}
}

// If this fails, every stored result is lost. Change the digest only together with keyFormat.
func TestKeysAreStable(t *testing.T) {
	spec := Spec{
		Name:    "build",
		Sandbox: Sandbox{Platform: "linux/amd64", Caches: []Cache{{Name: "go", Path: "/go"}}},
		Steps: []Step{
			{
				Image:   "sha256:image",
				Run:     "make",
				Source:  "sha256:source",
				Env:     map[string]string{"B": "2", "A": "1"},
				Workdir: "/workspace",
			},
		},
	}
	if got := spec.Key(); got != "sha256:d59cfd6cacff82bf7fa7933e0e20ce4dbdb3c1ce1e5b3cedb49c6794ec3a6fc7" {
		t.Errorf("the key is %s", got)
	}
}

func TestExpired(t *testing.T) {
	now := time.Now()
	limited := &Step{MaxAge: time.Hour}
	unlimited := &Step{}
	wantByAge := map[time.Duration]bool{time.Minute: false, 2 * time.Hour: true, -time.Minute: true}
	for age, want := range wantByAge {
		t.Run(fmt.Sprint(age), func(t *testing.T) {
			earlier := StepResult{Started: now.Add(-age)}
			if limited.Expired(earlier, now) != want || unlimited.Expired(earlier, now) {
				t.Errorf("want expired to be %t with a limit, and false without", want)
			}
		})
	}
}
