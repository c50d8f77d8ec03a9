package pipeline

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"
)

var update = flag.Bool("update", false, "rewrite the expected messages in testdata")

func describe(problems Problems) string {
	var text strings.Builder
	for _, p := range problems {
		fmt.Fprintln(&text, p)
		for use := p.Pos.UsedAt; use != nil; use = use.UsedAt {
			fmt.Fprintln(&text, "  used at", use)
		}
		if p.Fix != "" {
			fmt.Fprintln(&text, "  fix:", p.Fix)
		}
	}
	return text.String()
}

func fixtures(t testing.TB) map[string]*txtar.Archive {
	paths, _ := filepath.Glob("testdata/problems/*.txtar")
	archives := map[string]*txtar.Archive{}
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			t.Fatal(err)
		}
		archives[path] = archive
	}
	if len(archives) == 0 {
		t.Fatal("there are no fixtures")
	}
	return archives
}

// sourcesOf returns a fixture's pipelines. A file in a folder is no pipeline, but is there to be included.
func sourcesOf(archive *txtar.Archive) []Source {
	var sources []Source
	files, _ := txtar.FS(archive)
	for _, file := range archive.Files[:len(archive.Files)-1] {
		if !strings.Contains(file.Name, "/") {
			sources = append(sources, Source{Name: file.Name, Data: file.Data, Files: files})
		}
	}
	return sources
}

// Each fixture holds some pipelines, and in its last file the messages that they must get.
func TestProblems(t *testing.T) {
	for path, archive := range fixtures(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			last := len(archive.Files) - 1
			var got string
			for _, source := range sourcesOf(archive) {
				_, problems := Load(source)
				got += describe(problems)
			}

			want := &archive.Files[last]
			if *update {
				want.Data = []byte(got)
				if err := os.WriteFile(path, txtar.Format(archive), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if got != string(want.Data) {
				t.Errorf("got:\n%s\nwant:\n%s", got, want.Data)
			}
		})
	}
}

// numbered repeats a format, which has one %d for the count so far.
func numbered(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

// nestedAliases returns 40 lists, each of which has nine aliases of the list before.
func nestedAliases() string {
	text := "x-0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 40; i++ {
		aliases := strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9)
		text += fmt.Sprintf("x-%d: &a%d [%s]\n", i, i, aliases)
	}
	return text
}

// nestedTemplates returns a job with a chain of 16 templates. In their body, NEXT names the next one in the chain.
func nestedTemplates(body string) string {
	text := `jobs: {a: {image: a, uses: t15, with: {x: y}}}
templates:
  t0: {params: {x: {}}, run: b, env: {A: '${{ args.x }}'}}
`
	for i := 1; i < 16; i++ {
		next := fmt.Sprint("t", i-1)
		text += fmt.Sprintf("  t%d: {params: {x: {}}, %s}\n", i, strings.ReplaceAll(body, "NEXT", next))
	}
	return text
}

func TestLimits(t *testing.T) {
	const head = "defaults: {image: a, run: b}\n"
	aliasesOfLongText := "x-a: &a " + strings.Repeat("x", 500_000) + "\nx-b: [" + strings.Repeat("*a, ", 1000) + "]"
	largeEnvForManyJobs := "env:\n" + numbered(2000, "  V%d: x\n") + "jobs:\n" + numbered(2000, "  j%d:\n")
	nineUses := "steps: [" + strings.Repeat("{uses: NEXT, with: {x: y}}, ", 9) + "]"
	nineReads := "uses: NEXT, with: {x: '" + strings.Repeat(`${{ args.x == "" }}`, 9) + "'}"

	for want, text := range map[string]string{
		"aliases expand to more":        nestedAliases(),
		"more than a million values":    aliasesOfLongText,
		"larger than 1 MiB":             strings.Repeat("#\n", MaxFileSize),
		"nested more than 64 deep":      "x-a: " + strings.Repeat("[", 100) + strings.Repeat("]", 100),
		"used inside its own anchor":    "x-a: &a [*a]",
		"at most 5000 jobs":             head + "jobs:\n" + numbered(5001, "  j%d:\n"),
		"at most 128 steps":             head + "jobs:\n  a:\n    steps:\n" + numbered(129, "    - echo %d\n"),
		"with what they inherit":        head + largeEnvForManyJobs,
		"only the first 100 are shown":  head + "jobs:\n" + numbered(500, "  j%d: {needs: nothing}\n"),
		"script is longer than 100 KiB": head + "jobs: {a: {run: " + strings.Repeat("x", 200_000) + "}}",
		"more than 1024 alternatives":   head + "jobs: {a: {inputs: '" + strings.Repeat("{a,b}", 30) + "'}}",
		"a job has at most 128 steps":   nestedTemplates(nineUses),
		"the jobs up to here hold more": nestedTemplates(nineReads),
		"not valid UTF-8":               head + "jobs: {a: {run: caf\xe9}}",
	} {
		_, problems := Load(Source{Name: "ingot.yml", Data: []byte(text)})
		got := describe(problems)
		if !strings.Contains(got, want) || problems.Errors() == 0 {
			t.Errorf("want %q, got:\n%.500s", want, got)
		}
	}
}

func FuzzLoad(f *testing.F) {
	for _, archive := range fixtures(f) {
		for _, file := range archive.Files {
			f.Add(file.Data)
		}
	}
	f.Add([]byte(sample))
	f.Add(completeSource(f).Data)
	f.Fuzz(func(t *testing.T, data []byte) {
		plan, problems := Load(Source{Name: "ingot.yml", Data: data})
		for _, p := range problems {
			if p.Pos.Line < 1 || p.Pos.Column < 1 || p.Message == "" {
				t.Errorf("the problem %+v has no place or no message", p)
			}
		}
		if _, _, err := plan.Bind(fixedRun()); err != nil {
			t.Error(err)
		}
		seen := map[string]bool{}
		for _, job := range plan.Jobs {
			for _, need := range job.Needs {
				if !seen[need.Job] {
					t.Errorf("job %s comes before its need %s", job.Name, need.Job)
				}
			}
			seen[job.Name] = true
			if problems.Errors() == 0 && len(job.Steps) == 0 {
				t.Errorf("job %+v cannot run, yet nothing is reported", job)
			}
		}
	})
}
