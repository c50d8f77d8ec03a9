package pipeline

import (
	"slices"
	"strings"
	"testing"
)

func TestAliasOfAListIsSplicedIn(t *testing.T) {
	const text = `
x-none: &none []
x-setup: &setup [a, {run: b}]
x-more: &more [*setup, *none, c]
x-code: &code [src, go.mod]
defaults: {image: a}
templates:
  t: {steps: [*setup]}
jobs:
  job:
    inputs: [*code, docs]
    before: [&own [d, e]]
    steps: [*more, f, {uses: t}]
    after: [*own]`
	source := Source{Data: []byte(text)}
	plan, problems := Load(source)
	if len(problems) > 0 || schemaRefuses(t, compiledSchema(t), source, "aliases") {
		t.Fatal(describe(problems))
	}
	var scripts, inputs []string
	for _, step := range plan.Jobs[0].Steps {
		scripts = append(scripts, step.Run)
	}
	for _, glob := range plan.Jobs[0].Inputs {
		inputs = append(inputs, glob.Value)
	}
	if strings.Join(scripts, "") != "deabcfabde" || !slices.Equal(inputs, []string{"src", "go.mod", "docs"}) {
		t.Errorf("the steps are %q, and the inputs %q", scripts, inputs)
	}

	_, problems = Load(Source{Data: []byte("jobs: {a: {image: a, steps: [[ -f x ]]}}")})
	if !strings.Contains(describe(problems), "put quotes around a command that starts with [") {
		t.Errorf("a test in brackets gives:\n%s", describe(problems))
	}
}
