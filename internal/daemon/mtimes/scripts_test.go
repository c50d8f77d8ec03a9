package mtimes

import (
	"os"
	"path/filepath"
	"testing"
)

func TestWhichScriptsOutdateTheCache(t *testing.T) {
	for _, test := range []struct {
		command, edited string
		want            bool
	}{
		{"python tools/build.py", "tools/build.py", true},
		{"cd tools && python ./build.py", "tools/build.py", true},
		{"python /workspace/tools/build.py", "tools/build.py", true},
		{"npm run build", "package.json", true},
		{"npm run build", "tools/bundle.js", true},
		{"./ci", "ci", true},
		{"./ci", "tools/build.py", true},
		{"npm run build", "index.js", false},
		{"python other/build.py", "tools/build.py", false},
		{"convert data", "data", false},
		{"cc main.c", "main.c", false},
	} {
		files := source{
			"package.json":    `{"main": "index.js", "scripts": {"build": "node tools/bundle.js"}}`,
			"ci":              "#!/bin/sh\npython tools/build.py\n./ci",
			"tools/build.py":  "",
			"tools/bundle.js": "",
			"index.js":        "",
			"main.c":          "",
			"data":            "",
		}
		mount := newMount(t)
		step := Step{Name: "build", Command: test.command}
		runStep(t, mount, step, deliver(t, files))
		files[test.edited] += "\n"
		newer := runStep(t, mount, step, deliver(t, files))
		if got := len(newer) == len(files); got != test.want {
			t.Errorf("%s, with an edit of %s, moves %q forward", test.command, test.edited, newer)
		}
	}
}

func TestAScriptThatTheJobHasBuiltOutdatesNothing(t *testing.T) {
	mount := newMount(t)
	runBuilt := func(content string) []string {
		workspace := deliver(t, source{"main.ts": ""})
		must(t, os.WriteFile(filepath.Join(workspace, "main.js"), []byte(content), 0o644))
		return runStep(t, mount, Step{Name: "test", Command: "node main.js"}, workspace)
	}
	runBuilt("first")
	expectNewer(t, runBuilt("second"), "main.js")
}
