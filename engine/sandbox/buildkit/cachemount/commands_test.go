package cachemount

import (
	"testing"

	"github.com/ingot-ci/ingot/job"
)

func TestWhichScriptsMayBuild(t *testing.T) {
	for script, want := range map[string]bool{
		"":       false,
		"npm ci": false,
		"cd web && npm ci --ignore-scripts 2>&1 | tail":         false,
		"# Modules\nGOFLAGS=-mod=mod go mod download \\\n  all": false,
		"python3 -m pip install -r requirements.txt":            false,
		"if ! [ -e a ]; then echo $(cat $(ls)) done > a; fi":    false,
		"for f in a b; do { cp $f c; }; done":                   false,
		"command -v corepack || npm install --global corepack":  false,
		"corepack enable\nyarn install --immutable":             false,
		"command ./build":               true,
		"python build.py":               true,
		"npm ci && npm run build":       true,
		"echo $(./build)":               true,
		"echo `./build`":                true,
		"MODE=release ./build":          true,
		"if test-runner; then true; fi": true,
		"go run ./build":                true,
		"cat build.sh":                  true,
	} {
		step := job.Step{Run: script}
		if got := MayBuild(newJob("a", step).Spec, step); got != want {
			t.Errorf("%q: got %t", script, got)
		}
	}
}

func TestAnInstallIntoACacheMountMayBuild(t *testing.T) {
	step := job.Step{Run: "npm ci"}
	spec := newJob("a", step).Spec
	spec.Sandbox.Caches[0].Path = "/workspace/node_modules"
	if !MayBuild(spec, step) {
		t.Error("the step counts as plain")
	}
}
