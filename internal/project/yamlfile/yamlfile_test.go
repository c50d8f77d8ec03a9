package yamlfile

import (
	"errors"
	"io"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"gopkg.in/yaml.v3"
)

const sample = "town: Zürich\nsizes:\n  small: 1\n"

type content struct {
	Town  string
	Sizes map[string]int
}

func TestAFileIsReadHoweverItWasSaved(t *testing.T) {
	windows := strings.ReplaceAll(sample, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for _, text := range []string{
		sample,
		"\uFEFF" + windows,
		utf16,
		strings.ReplaceAll(sample, "\n", "\r"),
		"\n---\n" + sample + "---\n# end\n",
		strings.TrimSpace(sample),
	} {
		var got content
		err := Decode("f.yml", []byte(text), &got)
		if err != nil || got.Town != "Zürich" || got.Sizes["small"] != 1 {
			t.Errorf("%q gives %+v, %v", text, got, err)
		}
	}
	if err := Decode("f.yml", []byte("# nothing\n"), &content{}); !errors.Is(err, io.EOF) {
		t.Errorf("an empty file gives %v", err)
	}
}

func TestAccidentsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"```yaml\n" + sample + "```\n":             "line 1 is a Markdown fence",
		strings.Replace(sample, " ", "\u00a0", 1):  "line 1 has a no-break space",
		strings.Replace(sample, "  ", "\t", 1):     "line 3 is indented with a tab",
		strings.Replace(sample, "ü", "\xfc", 1):    "line 1 is not UTF-8",
		sample + "<<<<<<< HEAD\na: 1\n=======\n":   "line 4 starts an unresolved merge conflict",
		sample + "---\n---\ntown: Bern\n":          "f.yml:5: a second YAML document",
		strings.Replace(sample, "town", "city", 1): "field city not found",
	} {
		err := Decode("f.yml", []byte(text), &content{})
		if err == nil || !strings.HasPrefix(err.Error(), "f.yml:") || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

func TestLinesAreThoseThatTheParserCounts(t *testing.T) {
	for _, end := range []string{"\n", "\r\n", "\r", "\u0085", "\u2028", "\u2029"} {
		data := []byte("# one" + end + "# two\nkey: value\n")
		var values map[string]yaml.Node
		if err := Decode("file", data, &values); err != nil {
			t.Fatal(err)
		}
		if line := Lines(data)[values["key"].Line-1]; line != "key: value" {
			t.Errorf("after %q, the key is on the line %q", end, line)
		}
	}
}
