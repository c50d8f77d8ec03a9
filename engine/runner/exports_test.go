package runner

import (
	"maps"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestParseExports(t *testing.T) {
	got, err := parseExports([]byte("\ufeffA=1\r\n\n\ufeffB= x=\"$y\" \nA=2"), variableName)
	if want := map[string]string{"A": "2", "B": ` x="$y" `}; err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	for _, text := range []string{"A", "export A=1", "A=\x00", "A=\xff", strings.Repeat("A=1\n", 200_000)} {
		if _, err := parseExports([]byte(text), variableName); err == nil {
			t.Errorf("%.20q is accepted", text)
		}
	}
}

func FuzzParseExports(f *testing.F) {
	f.Add([]byte("A=1\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		values, _ := parseExports(data, variableName)
		for name, value := range values {
			if strings.ContainsAny(name, "=\x00") || strings.ContainsAny(value, "\n\x00") || !utf8.ValidString(value) {
				t.Errorf("%q=%q cannot be a variable", name, value)
			}
		}
	})
}
