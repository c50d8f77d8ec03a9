package pipeline

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"
)

const sample = `version: 1
name: shop
env: {GO: 1.20, NO: no, OCTAL: 010}
x-quick: &quick
  timeout: 1d12h
  user: app
defaults:
  image: golang:1.26
  caches: {mod: /go/pkg/mod, out: {path: target, sharing: locked}}
  env: {A: default, B: default}
  secrets: TOKEN
  steps: [inherited]
jobs:
  test:
    <<: *quick
    x-note: ignored
    needs: {job: build, artifacts: false}
    user: null
    secrets: null
    env: {B: null}
    caches: {mod: null, out: {path: elsewhere}}
    reuse: 24h
    shell: bash -o "pipe fail"
    steps:
      - name: first
        inputs: []
        reuse: false
        workdir: sub
      # A comment between keys.
        run: one
      - |
        two
        lines
    reports: {junit: ./junit.xml}
  build:
    run: true
    platform: linux/aarch64
    network: none
    inputs: [src/, "!src/./gen"]
`

func globs(values ...string) []Text {
	list := []Text{}
	for _, value := range values {
		list = append(list, Text{Value: value})
	}
	return list
}

func samplePlan() []*Job {
	top := []Variable{
		{Name: "CI", Value: "true"},
		{Name: "GO", Value: "1.20"},
		{Name: "NO", Value: "no"},
		{Name: "OCTAL", Value: "010"},
		{Name: "A", Value: "default"},
	}
	image := Image{Ref: "golang:1.26"}
	shell := []string{"bash", "-o", "pipe fail"}
	return []*Job{
		{
			Name: "build", Group: "build", Platform: "linux/arm64", NoNetwork: true, Timeout: time.Hour,
			Inputs: globs("src", "!src/gen"),
			Caches: []Cache{{Name: "mod", Path: "/go/pkg/mod"}, {Name: "out", Path: "/workspace/target", Locked: true}},
			Env:    append(top[:5:5], Variable{Name: "B", Value: "default"}),
			Steps: []Step{{
				Name: "true", Run: "true", Image: image, Workdir: Workspace,
				Secrets: []Secret{{Name: "TOKEN", Env: "TOKEN"}}, Reuse: Reuse{Never: "it has the secret TOKEN"},
			}},
		},
		{
			Name: "test", Group: "test", Timeout: 36 * time.Hour,
			Needs:   []Need{{Job: "build"}},
			Reports: []Report{{Kind: ReportJUnit, Globs: globs("junit.xml")}},
			Caches:  []Cache{{Name: "out", Path: "/workspace/elsewhere", Locked: true}},
			Env:     append(top[:5:5], Variable{Name: "B", Unset: true}),
			Steps: []Step{
				{
					Name:    "first",
					Run:     "one",
					Image:   image,
					Inputs:  globs(),
					Workdir: "/workspace/sub",
					Shell:   shell,
					Reuse:   Reuse{Never: "reuse is false", MaxAge: 24 * time.Hour},
				},
				{
					Name:    "two …",
					Run:     "two\nlines\n",
					Image:   image,
					Workdir: Workspace,
					Shell:   shell,
					Reuse:   Reuse{Vouched: true, MaxAge: 24 * time.Hour},
				},
			},
		},
	}
}

func TestLoadGivesOnePlanHoweverTheFileIsSaved(t *testing.T) {
	encoder := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	utf16, _ := encoder.String(strings.ReplaceAll(sample, "\n", "\r\n"))
	addQuotes := strings.NewReplacer("version: 1", `"version": "1"`, "false", "'False'", "1.20", `'1.20'`)
	for name, text := range map[string]string{
		"clean":            sample,
		"CRLF":             strings.ReplaceAll(sample, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(sample, "\n", "\r"),
		"BOM":              "\uFEFF" + sample,
		"UTF-16":           utf16,
		"document markers": "\n\n---\n" + sample + "---\n",
		"no final newline": strings.TrimSpace(sample),
		"quotes":           addQuotes.Replace(sample),
	} {
		plan, problems := Load(Source{Name: "ingot.yml", Data: []byte(text)})
		if len(problems) > 0 || plan.Name != "shop" {
			t.Errorf("%s: project %q with problems:\n%s", name, plan.Name, describe(problems))
		}
		diff := cmp.Diff(samplePlan(), plan.Jobs, cmpopts.IgnoreTypes(Position{}), cmpopts.IgnoreUnexported(Job{}))
		if diff != "" {
			t.Errorf("%s: -want +got:\n%s", name, diff)
		}
	}
}

func TestPositionsLeadToTheLine(t *testing.T) {
	plan, _ := Load(Source{Name: "ci.yml", Data: []byte(strings.ReplaceAll(sample, "\n", "\r\n"))})
	pos := plan.Job("test").Steps[0].Pos
	if pos.String() != "ci.yml:30:14" || plan.Line(pos) != "        run: one" {
		t.Errorf("the step is at %s: %q", pos, plan.Line(pos))
	}
}

func TestBindSelectsJobsWithTheirNeeds(t *testing.T) {
	plan, _ := Load(Source{
		Data: []byte("defaults: {image: a, run: b}\njobs: {c: {needs: b}, other: {}, b: {needs: a}, a: {}}"),
	})
	jobs, _, err := plan.Bind(&Run{Jobs: []string{"c"}})
	if err != nil || len(jobs) != 3 || jobs[0].Name != "a" || jobs[1].Name != "b" || jobs[2].Name != "c" {
		t.Errorf("got %v, %v", jobs, err)
	}
}

func TestLoadNamesWhatAPasteHasAdded(t *testing.T) {
	const clean = "name: shop\njobs:\n  a:\n    image: alpine\n    run: make\n"
	for text, want := range map[string]string{
		"```yaml\n" + clean + "```\n":                        "Markdown fence",
		strings.Replace(clean, " ", "\u00a0", 1):             "no-break space",
		strings.Replace(clean, "image: ", "image:\u00a0", 1): "no-break space",
		strings.Replace(clean, "run: ", "run:\u00a0", 1):     "no-break space",
	} {
		_, problems := Load(Source{Name: "ingot.yml", Data: []byte(text)})
		if !strings.Contains(describe(problems), want) {
			t.Errorf("%q gives:\n%s", text, describe(problems))
		}
	}
}

func TestNoNegationIsDropped(t *testing.T) {
	for _, job := range []string{
		"    if: &fork ! event.fork\n    run: deploy\n",
		"    run: &check # It must find nothing.\n\n      ! grep -r secret .\n",
		"    # A pasted\u2028\u2029\u0085\n    if: ! event.fork\n    run: deploy\n",
	} {
		_, problems := Load(Source{Name: "ingot.yml", Data: []byte("jobs:\n  job:\n    image: small\n" + job)})
		if !strings.Contains(describe(problems), "starts with !") {
			t.Errorf("%q has the problems %q", job, problems)
		}
	}
}

func TestJobWithTheNameOfAnInstanceIsAMistake(t *testing.T) {
	const text = "defaults: {image: a, run: b}\njobs:\n  a: {matrix: {X: [x]}}\n  a[x]: {}\n"
	_, problems := Load(Source{Name: "ingot.yml", Data: []byte(text)})
	if !strings.Contains(describe(problems), `"a[x]" cannot be a job's name`) {
		t.Errorf("the problems are:\n%s", describe(problems))
	}
}
