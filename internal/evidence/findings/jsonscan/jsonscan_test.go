package jsonscan

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

const document = `{"skip": [1.5e3, {"text": true}, "\"", null, {"text": []}], "te\u0078t": "a\nb", "list": [0, -1, null, 7], "ok": false}`

func TestScan(t *testing.T) {
	s := New(strings.NewReader(document))
	var got []any
	s.Object(func(key string) {
		switch key {
		case "text":
			got = append(got, s.Text())
		case "list":
			s.Array(func(int) { got = append(got, s.Index()) })
		case "ok":
			got = append(got, s.False())
		}
	})
	if err := s.Close(); err != nil || fmt.Sprint(got) != "[a\nb 0 -1 -1 7 true]" {
		t.Errorf("got %v, %v", got, err)
	}
}

func check(text string) error {
	s := New(strings.NewReader(text))
	s.skip()
	return s.Close()
}

func TestErrors(t *testing.T) {
	var crowded strings.Builder
	for i := range maxKeys + 1 {
		fmt.Fprintf(&crowded, `"%d":0,`, i)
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
		"{" + crowded.String():          "keys",
		`{"` + strings.Repeat("k", maxString+1) + `": 1}`: "longer",
	} {
		if err := check(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

// FuzzScan checks that the grammar is that of encoding/json.
func FuzzScan(f *testing.F) {
	f.Add(document)
	f.Fuzz(func(t *testing.T, text string) {
		err := check(text)
		stricter := err != nil && (len(text) > maxDepth || strings.Contains(err.Error(), "repeated"))
		if !stricter && (err == nil) != json.Valid([]byte(text)) {
			t.Errorf("encoding/json disagrees with %v", err)
		}
	})
}
