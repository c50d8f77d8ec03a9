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
	visible := strings.Map(func(r rune) rune {
		if r != '\n' &&
			r != '\t' && (unicode.In(r, unicode.Cc, unicode.Cf, unicode.Mn) || r == unicode.ReplacementChar) {
			return -1
		}
		return r
	}, colour.ReplaceAllString(log, ""))
	return command.FindString(log) + command.FindString(visible)
}

var texts = map[string]string{
	"::set-output name=a::b":                    ": :set-output name=a::b",
	"ok\n \t::error::x":                         "ok\n \t: :error::x",
	"50%\r::error::x\r\n":                       "50%\n: :error::x\n",
	"\u00a0\ufeff:\u200b:add-mask::x":           "\u00a0\ufeff:\u200b :add-mask::x",
	"a ##[error]b ###[group]":                   "a ## [error]b ### [group]",
	"#\x1b[0m#\x00v\x1b[1;31mso[task.complete]": "##vso [task.complete]",
	"\x1b[0Ksection_start:1:a\r\x1b[0K":         "section_start :1:a\n",
	"\x1b[8mha:AAAA\x1b[0m \x1b\x1b[0m[8mha:":   "ha:AAAA [8mha :",
	"std::error::Error at ::1, ## [x]\tcafé":    "std::error::Error at ::1, ## [x]\tcafé",
}

func guarded(text string, format Format, chunk int) (string, error) {
	var out strings.Builder
	g := NewGuard(&out, format)
	for part := range slices.Chunk([]byte(text), chunk) {
		if _, err := g.Write(part); err != nil {
			return out.String(), err
		}
	}
	return out.String(), nil
}

func TestGuard(t *testing.T) {
	for text, want := range texts {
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
	for text := range texts {
		f.Add(text, uint8(2))
	}
	f.Add(strings.Repeat("x", 250)+"section_start:", uint8(0))
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		whole, _ := guarded(text, Text, len(text)+1)
		if split, _ := guarded(text, Text, int(size)+1); split != whole {
			t.Errorf("split, it is %q, and whole %q", split, whole)
		}
		if found := commandIn(whole); found != "" || strings.ContainsAny(whole, "\x1b\r") {
			t.Errorf("%q passes in %q", found, whole)
		}

		document, _ := json.Marshal(text)
		safe, _ := guarded(string(document), JSON, int(size)+1)
		var before, after string
		if err := errors.Join(json.Unmarshal(document, &before), json.Unmarshal([]byte(safe), &after)); err != nil ||
			before != after || commandIn(safe) != "" {
			t.Errorf("%s becomes %s: %v", document, safe, err)
		}

		if binary, err := guarded(text, Binary, int(size)+1); err == nil && binary != text ||
			command.MatchString(binary) {
			t.Errorf("binary output is %q", binary)
		}
	})
}

// FuzzCommands checks that text inside one of Ingot's commands stays there.
func FuzzCommands(f *testing.F) {
	for text := range texts {
		f.Add(text)
	}
	f.Add("a,line=1::b;type=x]c%0A")
	shapes := map[System]*regexp.Regexp{
		GitHub: regexp.MustCompile(`\A::group::(.*)\n::endgroup::\n::error file=([^:,\n]*),line=3,title=([^:,\n]*)::(.*)\n\z`),
		Azure:  regexp.MustCompile(`\A##\[group](.*)\n##\[endgroup]\n##vso\[task.logissue type=error;sourcepath=([^];\n]*);linenumber=3](.*)\n\z`),
		GitLab: regexp.MustCompile(`\A\x1b\[0Ksection_start:\d+:\w+\[collapsed=true]\r\x1b\[0K([^\r\n\x1b]*)\n\x1b\[0Ksection_end:\d+:\w+\r\x1b\[0K\n\z`),
	}
	f.Fuzz(func(t *testing.T, text string) {
		for system, shape := range shapes {
			var out bytes.Buffer
			log := Log{Build: &Build{System: system}, Guard: NewGuard(&out, Text)}
			log.Fold(text, false)()
			log.Annotate(Annotation{Title: text, Message: text, File: "f" + text, Line: 3})
			parts := shape.FindStringSubmatch(out.String())
			if parts == nil ||
				slices.ContainsFunc(parts[1:], func(part string) bool { return commandIn("x"+part) != "" }) {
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
