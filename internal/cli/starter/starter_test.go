package starter

import (
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/tools/txtar"

	"github.com/ingot-ci/ingot/pipeline"
)

var update = flag.Bool("update", false, "rewrite the pipelines in testdata")

// readProject reads the files of a txtar archive, and passes the content of each through convert.
func readProject(t testing.TB, name string, convert func([]byte) []byte) fstest.MapFS {
	archive, err := txtar.ParseFile(name)
	if err != nil {
		t.Fatal(err)
	}
	files := fstest.MapFS{}
	for _, file := range archive.Files {
		files[file.Name] = &fstest.MapFile{Data: convert(file.Data)}
	}
	return files
}

// drafted returns the pipeline for some files, followed by a comment for each skipped project. It fails the test if
// `ingot check` would have anything to say about that pipeline.
func drafted(t *testing.T, files fstest.MapFS) string {
	t.Helper()
	paths := slices.Sorted(maps.Keys(files))
	draft := Write(files, paths)
	plan, problems := pipeline.Load(pipeline.Source{Name: "ingot.yml", Data: draft.Text, Files: files})
	if len(problems) > 0 || len(plan.Jobs) != max(1, len(draft.Found)) || bytes.Contains(draft.Text, []byte("${{")) {
		t.Fatalf("%v in:\n%s", problems, draft.Text)
	}
	for _, j := range plan.Jobs {
		globs := j.Inputs
		for _, s := range j.Steps {
			globs = slices.Concat(globs, s.Inputs)
		}
		for _, glob := range globs {
			if !slices.ContainsFunc(paths, func(path string) bool { return matches(path, glob.Value) }) {
				t.Errorf("%q matches nothing in:\n%s", glob.Value, draft.Text)
			}
		}
	}
	text := string(draft.Text)
	for _, skipped := range draft.Skipped {
		text += fmt.Sprintln("# skipped:", skipped)
	}
	return text
}

// savedOnWindows returns a conversion that gives a file an encoding, and the line endings of Windows.
func savedOnWindows(charset encoding.Encoding) func([]byte) []byte {
	return func(data []byte) []byte {
		encoded, _ := charset.NewEncoder().Bytes(bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n")))
		return encoded
	}
}

func TestPipelines(t *testing.T) {
	projects, _ := filepath.Glob("testdata/*.txtar")
	for _, name := range projects {
		t.Run(filepath.Base(name), func(t *testing.T) {
			got := drafted(t, readProject(t, name, bytes.Clone))
			golden := strings.TrimSuffix(name, "txtar") + "yml"
			if *update {
				_ = os.WriteFile(golden, []byte(got), 0o644)
			}
			want, _ := os.ReadFile(golden)
			if diff := cmp.Diff(string(want), got); diff != "" {
				t.Errorf("run `go test ./internal/cli/starter -update` if this is meant:\n%s", diff)
			}

			utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
			for _, charset := range []encoding.Encoding{unicode.UTF8BOM, utf16} {
				fromWindows := drafted(t, readProject(t, name, savedOnWindows(charset)))
				if diff := cmp.Diff(got, fromWindows); diff != "" {
					t.Errorf("files from Windows give another pipeline:\n%s", diff)
				}
			}
		})
	}
}

func TestOldestIn(t *testing.T) {
	for _, c := range []struct {
		floor  version
		ranges map[string]string
	}{
		{
			version{20},
			map[string]string{
				"":            "",
				"*":           "",
				">=22.1":      "22",
				">= 14":       "20",
				">22":         "23",
				"18.x":        "18",
				"^16.20":      "16",
				">=16 <19":    "16",
				"^18 || >=22": "22",
			},
		},
		{
			version{3, 10},
			map[string]string{
				">=3.12":           "3.12",
				">=3.6":            "3.10",
				">=3":              "3.10",
				"==3.9.*":          "3.9",
				"<3.10,>=3.8":      "3.8",
				">=3.8,<4,!=3.9.1": "3.10",
				"~=3.11.2":         "3.11",
			},
		},
	} {
		for versions, want := range c.ranges {
			if got := oldestIn(versions, c.floor); got != want {
				t.Errorf("%q gives %q, want %q", versions, got, want)
			}
		}
	}
}

// FuzzWrite puts the files of all test projects into one folder with any name, and gives one of them any content.
func FuzzWrite(f *testing.F) {
	all := fstest.MapFS{}
	projects, _ := filepath.Glob("testdata/*.txtar")
	for _, name := range projects {
		for path, file := range readProject(f, name, bytes.Clone) {
			all[filepath.Base(path)] = file
		}
	}
	names := slices.Sorted(maps.Keys(all))
	awkwardDirs := []string{".", "null", "x-a", "é", "a: b", "1.0"}
	for i, name := range names {
		f.Add(awkwardDirs[i%len(awkwardDirs)], uint8(i), all[name].Data)
	}
	f.Fuzz(func(t *testing.T, dir string, pick uint8, content []byte) {
		if !fs.ValidPath(dir) {
			t.Skip()
		}
		files := fstest.MapFS{}
		for name, file := range all {
			files[filepath.ToSlash(filepath.Join(dir, name))] = file
		}
		picked := names[int(pick)%len(names)]
		files[filepath.ToSlash(filepath.Join(dir, picked))] = &fstest.MapFile{Data: content}
		drafted(t, files)
	})
}
