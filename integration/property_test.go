package integration

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

// projectEditor makes random edits to a tree and a pipeline. Each job's artifact
// records all that its steps saw, so a wrong hit gives a different digest.
type projectEditor struct {
	*testEnv
	random *rand.Rand
	// knobs are the parts of the pipeline that vary, each an index into its choices.
	knobs map[string]int
}

var (
	editedPaths = []string{"a", "b", "deps.lock", "src/a", "src/b", "src/deep/a", "docs/a", ".hidden"}
	choices     = map[string][]string{
		"TOP":         {"one", "two"},
		"IMAGE":       {"small:1", "small:2"},
		"FIRST":       {"[deps.lock]", "[]", "[src/a, deps.lock]"},
		"INPUTS":      {`["**", "!ingot.yml"]`, "[src]", `["**/a"]`, `[src, "!src/deep"]`},
		"GENERATE":    {"mkdir -p docs src/deep; echo made | tee src/b docs/made src/deep/a b", "true"},
		"ECHO":        {"x", "y"},
		"STEP_ENV":    {"{}", "{TOP: step}", "{TOP: null}"},
		"USER":        {"root", "app"},
		"WORKDIR":     {".", "/tmp"},
		"ARTIFACTS":   {"[built]", "[built, src-list]", `["built", "!built/log"]`},
		"NEEDS":       {"[build, side]", "[build]", "[{job: build, artifacts: false}, side]"},
		"SIDE_INPUTS": {"[docs]", "[a, b]"},
		"CACHES":      {"{}", "{scratch: /scratch}"},
	}
)

const editedPipeline = `name: property
env: {TOP: @TOP@}
x-look: &look |
  { echo "$TOP $EDITION $(id -un) $PWD"; cd /workspace; find . | sort | xargs stat -c '%N %a %U'
    find . -type f | sort | xargs -r md5sum; } > /tmp/seen.$$
  mkdir -p built; cat /tmp/seen.$$ >> built/log; rm /tmp/seen.$$; md5sum < built/log
defaults: {image: "@IMAGE@", caches: @CACHES@}
jobs:
  build:
    inputs: @INPUTS@
    user: @USER@
    steps:
      - {inputs: @FIRST@, run: *look}
      - {inputs: [], run: "@GENERATE@"}
      - {run: *look, env: @STEP_ENV@, workdir: @WORKDIR@}
      - echo @ECHO@ > built/echo; ls src > src-list 2>&1 || true
    artifacts: @ARTIFACTS@
  side:
    inputs: @SIDE_INPUTS@
    run: n=$(find . -type f | wc -l); echo $n > count
    artifacts: count
  last:
    needs: @NEEDS@
    inputs: [.hidden]
    run: *look
    artifacts: built/log
`

// writePipeline writes editedPipeline with the current choice for each knob.
func (e *projectEditor) writePipeline() {
	text := editedPipeline
	for knob, options := range choices {
		text = strings.ReplaceAll(text, "@"+knob+"@", options[e.knobs[knob]])
	}
	e.write("ingot.yml", text)
}

// pick returns a random item.
func pick[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }

// edit makes one random change, and returns a description of it.
func (e *projectEditor) edit() string {
	name := pick(e.random, editedPaths)
	otherName := pick(e.random, editedPaths)
	path := filepath.Join(e.project, name)
	other := filepath.Join(e.project, otherName)
	must(e.t, os.MkdirAll(filepath.Dir(path), 0o755))
	// There are few contents, all of one size, so that states recur and only their content tells them apart.
	content := pick(e.random, []string{"1\n", "2\n", "3\n"})
	kind := pick(e.random, []string{
		"write", "write", "write", "remove", "chmod", "link", "folder", "swap", "knob", "knob", "knob", "prune",
	})
	switch kind {
	case "write":
		must(e.t, os.RemoveAll(path))
		e.write(name, content)
		must(e.t, os.Chtimes(path, time.Unix(1e9, 0), time.Unix(1e9, 0)))
	case "remove":
		must(e.t, os.RemoveAll(path))
	case "chmod":
		if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() {
			must(e.t, os.Chmod(path, info.Mode()^0o111))
		}
	case "link":
		must(e.t, os.RemoveAll(path))
		must(e.t, os.Symlink("target-"+content[:1], path))
	case "folder":
		must(e.t, os.RemoveAll(path))
		e.write(name+"/inside", content)
	case "swap":
		// Either path may be absent, so errors are ignored.
		aside := filepath.Join(e.dir, "aside")
		_ = os.Rename(path, aside)
		_ = os.Rename(other, path)
		_ = os.Rename(aside, other)
		must(e.t, os.RemoveAll(aside))
	case "knob":
		name = pick(e.random, slices.Sorted(maps.Keys(choices)))
		e.knobs[name] = (e.knobs[name] + 1 + e.random.IntN(len(choices[name])-1)) % len(choices[name])
		e.writePipeline()
	case "prune":
		name = pick(e.random, []string{"30MB", "60MB"})
		e.mustRun("cache", "prune", "--keep", name)
	}
	return kind + " " + name
}

// lineagesOf returns the paths of a home's lineage records, which name the source trees that later ones are sent as
// patches to.
func lineagesOf(env *testEnv) []string {
	names, _ := filepath.Glob(filepath.Join(env.home(), "store", "records", "lineage.*"))
	return names
}

// TestCachedResultsEqualFreshOnes makes random edits, and after each compares a run that may use the cache with one
// that executes everything.
func TestCachedResultsEqualFreshOnes(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			editor := &projectEditor{
				testEnv: newTestEnv(t),
				random:  rand.New(rand.NewPCG(seed, 0)),
				knobs:   map[string]int{},
			}
			// The fresh runs have their own home, or they would renew what the cached ones find.
			fresh := newTestEnv(t)
			for _, s := range []*testEnv{editor.testEnv, fresh} {
				s.mustRun("image", "import", "small:2", smallRoot(t), "--env", "EDITION=2")
			}
			editor.writePipeline()
			for _, name := range editedPaths {
				editor.write(name, "1\n")
			}

			// The ballast makes the source large enough to be sent as a base and a patch.
			editor.write("src/ballast/a", strings.Repeat("ballast\n", 400_000))

			var edits []string
			counts := map[string]int{}
			for range 30 {
				plan := decode[runDocument](t, editor.mustRun("plan", "--json"))
				cached := decode[runDocument](t, editor.mustRun("run", "--json"))
				requireAgreement(t, plan, cached)
				// With --no-cache the fresh run reads every file, and without lineage records it packs them all.
				for _, name := range lineagesOf(fresh) {
					must(t, os.Remove(name))
				}
				wanted := decode[runDocument](t, fresh.mustRun("run", "--json", "--no-cache", "-C", editor.project))
				for i, job := range cached.Jobs {
					want := wanted.Jobs[i]
					if job.Key != want.Key ||
						!reflect.DeepEqual(job.Artifacts, want.Artifacts) {
						t.Fatalf("after %q, the job is\n%+v, but afresh\n%+v", edits, job, want)
					}
					if !job.Cached && job.Steps[0].Cached {
						counts["partly cached"]++
					}
					counts[outcomeLabel(job.Status, job.Cached)]++
				}
				got := editor.mustRun("logs")
				want := fresh.mustRun("logs", "-C", editor.project)
				if got != want {
					t.Fatalf("after %q, the logs are\n%s\nbut afresh\n%s", edits, got, want)
				}
				for _, name := range lineagesOf(editor.testEnv) {
					record, _ := os.ReadFile(name)
					lineage := decode[struct{ Spent int }](t, cmp.Or(string(record), "{}"))
					if lineage.Spent > 0 {
						counts["patched"]++
					}
				}
				edits = append(edits, editor.edit())
			}
			if counts["cached"] == 0 || counts["partly cached"] == 0 || counts["patched"] == 0 ||
				counts["ran"] <= len(choices)/2 {
				t.Errorf("the edits do not exercise both levels of the cache, and patches: %v", counts)
			}
		})
	}
}
