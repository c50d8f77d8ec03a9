package pipeline

import (
	"errors"
	"strings"
	"testing"
)

func TestFirstIssueKnowsCELsMessages(t *testing.T) {
	tests := map[string]celIssue{
		`1 == "a"`:  {message: "found no matching overload for '==' applied to '(int, string)'", isTypeMismatch: true},
		`nothing()`: {message: "undeclared reference to 'nothing'"},
		`1 +`:       {message: "mismatched input '<EOF>'"},
	}
	for expression, want := range tests {
		var evaluator evaluator
		err := evaluator.parse(expression).err
		if err == nil {
			err = evaluator.compile(expression, nil).err
		}
		got, ok := errors.AsType[*celIssue](err)
		if !ok || *got != want {
			t.Errorf("%s gives %#v, want %#v", expression, err, want)
		}
	}
}

func TestEvaluationStopsAtTheCostLimit(t *testing.T) {
	// The estimate assumes a short text, so only the evaluation finds the cost.
	const expression = `vars.A.contains(vars.A)`
	long := exprValue{kind: textType, text: strings.Repeat("x", 10_000)}
	values := []exprValue{long, long}

	var evaluator evaluator
	evaluator.parse(expression)
	compiled := evaluator.compile(expression, values)
	if compiled.err != nil {
		t.Fatal(compiled.err)
	}
	_, err := evaluator.run(compiled, values)
	if !errors.Is(err, errTooCostly) {
		t.Errorf("got %v, want %v", err, errTooCostly)
	}
}
