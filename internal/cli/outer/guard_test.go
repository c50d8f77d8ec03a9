package outer

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
)

var (
	colour  = regexp.MustCompile("\x1b\\[[ -?]*[@-~]")
	command = regexp.MustCompile(`(?m)^[\s\pZ\x{85}]*::|##\[|##vso\[|section_(start|end):|\[8mha:`)
)

// commandIn returns what the most lenient of runners would take for the start of a command.
func commandIn(log string) string {
	log = strings.ReplaceAll(log, "\r", "\n")
	visible := strings.Map(dropInvisible, colour.ReplaceAllString(log, ""))
	return command.FindString(log) + command.FindString(visible)
}

func dropInvisible(r rune) rune {
	if r == '\n' || r == '\t' {
		return r
	}
	if unicode.In(r, unicode.Cc, unicode.Cf, unicode.Mn) || r == unicode.ReplacementChar {
		return -1
	}
	return r
}

// guardedTexts maps a text to what a Guard makes of it.
var guardedTexts = map[string]string{
	"::set-output name=a::b":                    ": :set-output name=a::b",
	"ok\n \t::error::x":                         "ok\n \t: :error::x",
	"50%\r::error::x\r\n":                       "50%\n: :error::x\n",
	"\u00a0\ufeff:\u200b:add-mask::x":           "\u00a0\ufeff:\u200b :add-mask::x",
	"a ##[error]b ###[group]":                   "a ## [error]b ### [group]",
	"#\x1b[0m#\x00v\x1b[1;31mso[task.complete]": "##vso [task.complete]",
	"\x1b[0Ksection_start:1:a\r\x1b[0K":         "section_start :1:a\n",
	"\x1b[8mha:AAAA\x1b[0m \x1b\x1b[0m[8mha:":   "ha:AAAA [8mha :",
	"std::error::Error at ::1, ## [x]\tcafé":    "std::error::Error at ::1, ## [x]\tcafé",

	// A terminal would hide all text after this sequence, and the bytes of these characters include 0x9b and 0x9d.
	"\x1b]0;title\nFAIL": "]0;title\nFAIL",
	"Û1m ❌ FAIL":         "Û1m ❌ FAIL",
}

// guarded returns what a Guard passes on of a text that it gets in chunks of a size.
func guarded(text string, format Format, chunkSize int) (string, error) {
	var out strings.Builder
	guard := NewGuard(&out, format)
	for chunk := range slices.Chunk([]byte(text), chunkSize) {
		if _, err := guard.Write(chunk); err != nil {
			return out.String(), err
		}
	}
	return out.String(), nil
}

func TestGuard(t *testing.T) {
	for text, want := range guardedTexts {
		if got, _ := guarded(text, Text, 1); got != want {
			t.Errorf("%q becomes %q, want %q", text, got, want)
		}
	}
	if _, err := guarded("\x00\x1b##vso[a.b]", Binary, 4); !errors.Is(err, errCommand) {
		t.Errorf("a command in binary output gives %v", err)
	}
}

func TestCommandsAndLaterProgramsStartOnALineOfTheirOwn(t *testing.T) {
	var out strings.Builder
	g := NewGuard(&out, Text)
	_, _ = io.WriteString(g, "open")
	g.Command("::endgroup::")
	_, _ = io.WriteString(g, "::a::\n##vs")
	g.Close()
	if out.String() != "open\n::endgroup::\n: :a::\n##vs\n" {
		t.Errorf("got %q", out.String())
	}
}

func FuzzGuard(f *testing.F) {
	for text := range guardedTexts {
		f.Add(text, uint8(2))
	}
	f.Add(strings.Repeat("x", 250)+"section_start:", uint8(0))
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		chunkSize := int(size) + 1
		checkTextGuard(t, text, chunkSize)
		checkJSONGuard(t, text, chunkSize)
		checkBinaryGuard(t, text, chunkSize)
	})
}

func checkTextGuard(t *testing.T, text string, chunkSize int) {
	whole, _ := guarded(text, Text, len(text)+1)
	split, _ := guarded(text, Text, chunkSize)
	if split != whole {
		t.Errorf("split, it is %q, and whole %q", split, whole)
	}
	if found := commandIn(whole); found != "" || strings.ContainsAny(whole, "\x1b\r") {
		t.Errorf("%q passes in %q", found, whole)
	}
}

func checkJSONGuard(t *testing.T, text string, chunkSize int) {
	document, _ := json.Marshal(text)
	safe, _ := guarded(string(document), JSON, chunkSize)

	var before, after string
	err := errors.Join(json.Unmarshal(document, &before), json.Unmarshal([]byte(safe), &after))
	if err != nil || before != after || commandIn(safe) != "" {
		t.Errorf("%s becomes %s: %v", document, safe, err)
	}
}

func checkBinaryGuard(t *testing.T, text string, chunkSize int) {
	binary, err := guarded(text, Binary, chunkSize)
	if err == nil && binary != text || command.MatchString(binary) {
		t.Errorf("binary output is %q", binary)
	}
}

// FuzzCommands checks that text inside one of Ingot's commands cannot end that command, or start another.
func FuzzCommands(f *testing.F) {
	for text := range guardedTexts {
		f.Add(text)
	}
	f.Add("a,line=1::b;type=x]c%0A")

	// Each pattern matches a fold and an annotation, and has a group wherever the text appears.
	patterns := map[System]*regexp.Regexp{
		GitHub: regexp.MustCompile(`\A::group::(.*)\n::endgroup::\n` +
			`::error file=([^:,\n]*),line=3,title=([^:,\n]*)::(.*)\n\z`),
		Azure: regexp.MustCompile(`\A##\[group](.*)\n##\[endgroup]\n` +
			`##vso\[task.logissue type=error;sourcepath=([^];\n]*);linenumber=3](.*)\n\z`),
		GitLab: regexp.MustCompile(`\A\x1b\[0Ksection_start:\d+:\w+\[collapsed=true]\r\x1b\[0K([^\r\n\x1b]*)\n` +
			`\x1b\[0Ksection_end:\d+:\w+\r\x1b\[0K\n\z`),
	}
	// The groups do not stand at the start of a line.
	hasCommand := func(group string) bool { return commandIn("x"+group) != "" }

	f.Fuzz(func(t *testing.T, text string) {
		for system, pattern := range patterns {
			var out bytes.Buffer
			log := Log{Build: &Build{System: system}, Guard: NewGuard(&out, Text)}
			endFold := log.Fold(text, false)
			endFold()
			log.Annotate(Annotation{Title: text, Message: text, File: "f" + text, Line: 3})

			match := pattern.FindStringSubmatch(out.String())
			if match == nil || slices.ContainsFunc(match[1:], hasCommand) {
				t.Errorf("%s gets %q", system, out.String())
			}
		}
	})
}

func BenchmarkGuard(b *testing.B) {
	log := bytes.Repeat([]byte("test | ok  \texample.com/shop/internal/cart\t0.012s\tcoverage: 81.0%\n"), 1000)
	g := NewGuard(io.Discard, Text)
	b.SetBytes(int64(len(log)))
	for b.Loop() {
		_, _ = g.Write(log)
	}
}
