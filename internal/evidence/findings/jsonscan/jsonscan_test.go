package jsonscan

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

const document = `{"skip": [1.5e3, {"text": true}, "\"", null, {"text": []}], ` +
	`"te\u0078t": "a\nb", "list": [0, -1, null, 7], "ok": false}`

func TestScan(t *testing.T) {
	scanner := New(strings.NewReader(document))
	var got []any
	scanner.Object(func(key string) {
		switch key {
		case "text":
			got = append(got, scanner.Text())
		case "list":
			scanner.Array(func(int) { got = append(got, scanner.Index()) })
		case "ok":
			got = append(got, scanner.IsFalse())
		}
	})
	if err := scanner.Close(); err != nil || fmt.Sprint(got) != "[a\nb 0 -1 -1 7 true]" {
		t.Errorf("got %v, %v", got, err)
	}
}

func check(text string) error {
	scanner := New(strings.NewReader(text))
	scanner.skipValue()
	return scanner.Close()
}

func TestErrors(t *testing.T) {
	var tooManyKeys strings.Builder
	for i := range maxKeys + 1 {
		fmt.Fprintf(&tooManyKeys, `"%d":0,`, i)
	}
	for text, want := range map[string]string{
		"{\n\"a\": [1,":                 "line 2, byte 10: it is cut short",
		`{"a": {"b": 1}, "\u0061": 2}`:  `the key "a" is repeated`,
		`{} {}`:                         "more follows",
		`[1,]`:                          "expected a number",
		`[01]`:                          "expected a number",
		`[1 2]`:                         "expected a comma",
		`"\x"`:                          "bad escape",
		"\"\n\"":                        "control character",
		strings.Repeat("[", maxDepth+1): "deep",
		"{" + tooManyKeys.String():      "keys",
		`{"` + strings.Repeat("k", maxString+1) + `": 1}`: "longer",
	} {
		if err := check(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

// FuzzScan checks that the scanner accepts the same grammar as encoding/json.
func FuzzScan(f *testing.F) {
	f.Add(document)
	f.Fuzz(func(t *testing.T, text string) {
		err := check(text)
		// Unlike encoding/json, the scanner has limits, and refuses repeated keys.
		if err != nil && (len(text) > maxDepth || strings.Contains(err.Error(), "repeated")) {
			return
		}
		if (err == nil) != json.Valid([]byte(text)) {
			t.Errorf("encoding/json disagrees with %v", err)
		}
	})
}
