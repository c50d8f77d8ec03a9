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

// editor makes random edits to a tree and a pipeline. Each job's artifact
// records all that its steps saw, so a wrong hit gives a different digest.
type editor struct {
	*site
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

func (e *editor) writePipeline() {
	text := editedPipeline
	for knob, options := range choices {
		text = strings.ReplaceAll(text, "@"+knob+"@", options[e.knobs[knob]])
	}
	e.write("ingot.yml", text)
}

func pick[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }

// edit makes one change, and describes it.
func (e *editor) edit() string {
	name := pick(e.random, editedPaths)
	otherName := pick(e.random, editedPaths)
	path := filepath.Join(e.project, name)
	other := filepath.Join(e.project, otherName)
	must(e.t, os.MkdirAll(filepath.Dir(path), 0o755))
	// Few contents of one size, so that states recur and only content tells them apart.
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
		// Either may be absent.
		aside := filepath.Join(e.dir, "aside")
		_, _, _ = os.Rename(path, aside), os.Rename(other, path), os.Rename(aside, other)
		must(e.t, os.RemoveAll(aside))
	case "knob":
		name = pick(e.random, slices.Sorted(maps.Keys(choices)))
		e.knobs[name] = (e.knobs[name] + 1 + e.random.IntN(len(choices[name])-1)) % len(choices[name])
		e.writePipeline()
	case "prune":
		name = pick(e.random, []string{"30MB", "60MB"})
		e.ok("cache", "prune", "--keep", name)
	}
	return kind + " " + name
}

// lineagesOf returns the records that name the bases for patches.
func lineagesOf(s *site) []string {
	names, _ := filepath.Glob(filepath.Join(s.home(), "store", "records", "lineage.*"))
	return names
}

func TestCachedResultsEqualFreshOnes(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			e := &editor{site: newSite(t), random: rand.New(rand.NewPCG(seed, 0)), knobs: map[string]int{}}
			// The fresh runs have their own home, or they would renew what the cached ones find.
			fresh := newSite(t)
			for _, s := range []*site{e.site, fresh} {
				s.ok("image", "import", "small:2", smallRoot(t), "--env", "EDITION=2")
			}
			e.writePipeline()
			for _, name := range editedPaths {
				e.write(name, "1\n")
			}

			// It makes the source worth sending as a base and a patch.
			e.write("src/ballast/a", strings.Repeat("ballast\n", 400_000))

			var edits []string
			fates := map[string]int{}
			for range 30 {
				plan := decode[runDocument](t, e.ok("plan", "--json"))
				cached := decode[runDocument](t, e.ok("run", "--json"))
				requireAgreement(t, plan, cached)
				// With --no-cache it reads every file, and without these it packs them all.
				for _, name := range lineagesOf(fresh) {
					must(t, os.Remove(name))
				}
				wanted := decode[runDocument](t, fresh.ok("run", "--json", "--no-cache", "-C", e.project))
				for i, job := range cached.Jobs {
					if want := wanted.Jobs[i]; job.Key != want.Key ||
						!reflect.DeepEqual(job.Artifacts, want.Artifacts) {
						t.Fatalf("after %q, the job is\n%+v, but afresh\n%+v", edits, job, want)
					}
					if !job.Cached && job.Steps[0].Cached {
						fates["partly cached"]++
					}
					fates[fate(job.Status, job.Cached)]++
				}
				if got, want := e.ok("logs"), fresh.ok("logs", "-C", e.project); got != want {
					t.Fatalf("after %q, the logs are\n%s\nbut afresh\n%s", edits, got, want)
				}
				for _, name := range lineagesOf(e.site) {
					if record, _ := os.ReadFile(name); decode[struct{ Spent int }](t,
						cmp.Or(string(record), "{}")).Spent > 0 {
						fates["patched"]++
					}
				}
				edits = append(edits, e.edit())
			}
			if fates["cached"] == 0 ||
				fates["partly cached"] == 0 || fates["patched"] == 0 || fates["ran"] <= len(choices)/2 {
				t.Errorf("the edits do not exercise both levels of the cache, and patches: %v", fates)
			}
		})
	}
}
