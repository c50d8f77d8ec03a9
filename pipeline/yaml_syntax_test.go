package pipeline

import (
	"testing"

	"gopkg.in/yaml.v3"
)

func TestParseSyntaxErrorKnowsTheLibrarysMessages(t *testing.T) {
	tests := []struct {
		text string
		want syntaxError
	}{
		{"a: b\nc: [d[e]]\n", syntaxError{kind: missingComma, line: 1}},
		{"a: b\nc: {d: e]\n", syntaxError{kind: missingComma, line: 1}},
		{"a: b\nc: [,]\n", syntaxError{kind: missingValue, line: 1}},
		{"a:\n  b:\n    c: d\n   e: f\n", syntaxError{kind: misindentedLine, line: 1}},
		{"a:\n  - b\n  c: d\n", syntaxError{kind: misindentedLine, line: 1}},
		{"a: b\nc: |\n  d\n\te\n", syntaxError{kind: tabInIndentation, line: 2}},
		{"a: b\nc: *.go\n", syntaxError{kind: invalidAnchorName, line: 2}},
		{"a: b\nc: *base\n", syntaxError{kind: unknownAnchor, anchor: "base"}},
		{"a: b\nc: d: e\n", syntaxError{kind: unexpectedColon, line: 2}},
		{"a: b\nc: 'd\n", syntaxError{kind: otherSyntaxError, line: 2}},
	}
	for _, test := range tests {
		err := yaml.Unmarshal([]byte(test.text), &yaml.Node{})
		if err == nil {
			t.Errorf("%q is valid", test.text)
			continue
		}
		got := parseSyntaxError(err)
		got.message = ""
		if got != test.want {
			t.Errorf("%q gives %q, read as %+v, want %+v", test.text, err, got, test.want)
		}
	}
}
