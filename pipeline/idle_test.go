package pipeline

import (
	"fmt"
	"strings"
	"testing"
)

func TestStepThatOnlyChangesItsShellGetsAWarning(t *testing.T) {
	warns := func(step string) bool {
		_, problems := Load(Source{Data: []byte("jobs: {a: {image: a, steps: [" + step + ", make]}}")})
		return strings.Contains(describe(problems), "does nothing")
	}
	for want, scripts := range map[bool][]string{
		true: {
			"cd web", `cd "$HOME/my app"`, "export A=1 B='x; y'", `export PATH="$(pwd)/bin:$PATH"`, "A=1", "unset A",
			"cd web && export A=1", "# Go there.\ncd web # Now.\n\n  export A=1;\n", "set -euo pipefail", "pushd web",
			"source .venv/bin/activate", "umask 022", "V=$(cat version)",
		},
		false: {
			"cd web && make", "cd web; make", "cd web\nmake", "cd web || mkdir web", "A=1 make", "export", "export -p",
			`echo A=1 >> "$INGOT_ENV"`, "export A=1 > log", "cdk deploy", "set", "set -o", ". ./build.sh", "# cd web",
			`cd "a" && make "b"`, "export A='1'\nmake 'b'",
		},
	} {
		for _, script := range scripts {
			if warns(fmt.Sprintf("%q", script)) != want {
				t.Errorf("%q: want a warning to be %t", script, want)
			}
		}
	}
	if warns("{shell: python3, run: A=1}") || !warns("{shell: /bin/bash -e, run: A=1}") {
		t.Error("the warning does not go by the step's shell")
	}
}
