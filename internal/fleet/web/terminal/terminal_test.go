package terminal

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

// formatSpans writes each span that has a class as {class|text}.
func formatSpans(spans []Span) string {
	text := ""
	for _, piece := range spans {
		if piece.Class == "" {
			text += piece.Text
		} else {
			text += fmt.Sprintf("{%s|%s}", piece.Class, piece.Text)
		}
	}
	return text
}

var colourCases = []struct{ name, line, want string }{
	{"text", "a\t<b>é", "a\t<b>é"},
	{"colours", "\x1b[1;31mno\x1b[22m, \x1b[92myes\x1b[m.", "{c1 b|no}{c1|, }{c10|yes}."},
	{"styles", "\x1b[2ma\x1b[0;3;4mb\x1b[23;4:0mc", "{c8|a}{i u|b}c"},
	{"a background drops the foreground", "\x1b[31;41ma\x1b[40mb\x1b[0;7mc", "{on c1|a}{c1|b}{on c7|c}"},
	{"256 colours", "\x1b[38;5;196ma\x1b[38;5;4;1mb\x1b[0;38;5;244mc", "{c1|a}{c4 b|b}{c7|c}"},
	{"red, green and blue", "\x1b[38;2;0;200;0;4ma\x1b[0;38:2::250:240:0mb", "{c2 u|a}{c3|b}"},
	{"an underline's colour", "\x1b[58;5;1ma", "a"},
	{"a private mode", "\x1b[>4;1ma\x1b[?25l", "a"},
	{"a progress bar", "10%\r\x1b[32m50%\r\x1b[K100%\r", "{c2|100%}"},
	{"a return to the first column", "old\x1b[2K\x1b[1Gnew", "new"},
	{"a link", "\x1b]8;;javascript:alert(1)\x1b\\here\x1b]8;;\a!", "here!"},
	{"an endless title", "a\x1b]0;title", "a"},
	{"a title with the byte 0x9C", "\x1b]0;✓ done\aa", "a"},
	{"a parameter out of place", "\x1b[1?2 3hb", "b"},
	{"a final byte that also starts strings", "\x1b(Xa", "a"},
	{"other escapes", "\x1b(Ba\x1b7\x1bPq#0\x1b\\b\x1b[1", "ab"},
	{"controls", "a\x00\a\b\u009b\u202eb", "ab"},
	{"invalid UTF-8", "a\xff\x1b\xc3", "a\uFFFD\uFFFD"},
}

func TestColours(t *testing.T) {
	for _, test := range colourCases {
		if got := formatSpans(ParseLine(test.line, &Style{})); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

func TestColourCarriesOverLines(t *testing.T) {
	var style Style
	ParseLine("\x1b[33mfirst", &style)
	if got := formatSpans(ParseLine("second", &style)); got != "{c3|second}" {
		t.Errorf("got %q", got)
	}
}

// No output of a job may give too many spans, an unknown class, invalid UTF-8 or a control character.
func FuzzColours(f *testing.F) {
	for _, test := range colourCases {
		f.Add(test.line)
	}
	f.Add(strings.Repeat("\x1b[31ma\x1b[32mb", 100))
	knownClass := regexp.MustCompile(`^((on )?c(\d|1[0-5]))?( ?[biu])*$`)
	isControl := func(char rune) bool { return char != '\t' && unicode.IsControl(char) }
	f.Fuzz(func(t *testing.T, line string) {
		spans := ParseLine(line, &Style{})
		if len(spans) > maxSpans+1 {
			t.Errorf("%d spans", len(spans))
		}
		for _, piece := range spans {
			isClean := utf8.ValidString(piece.Text) && !strings.ContainsFunc(piece.Text, isControl)
			if !isClean || !knownClass.MatchString(piece.Class) {
				t.Errorf("got %q", piece)
			}
		}
		if shown := PlainText(line); PlainText(shown) != shown {
			t.Errorf("%q changes when it is read again", shown)
		}
	})
}
