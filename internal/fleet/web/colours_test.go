package web

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func describe(spans []span) (text string) {
	for _, s := range spans {
		if s.Class == "" {
			text += s.Text
		} else {
			text += fmt.Sprintf("{%s|%s}", s.Class, s.Text)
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
	{"other escapes", "\x1b(Ba\x1b7\x1bPq#0\x1b\\b\x1b[1", "ab"},
	{"controls", "a\x00\a\b\u009b\u202eb", "ab"},
	{"invalid UTF-8", "a\xff\x1b\xc3", "a\uFFFD\uFFFD"},
}

func TestColours(t *testing.T) {
	for _, c := range colourCases {
		if got := describe(new(pen).read(c.line)); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestColourCarriesOverLines(t *testing.T) {
	var p pen
	p.read("\x1b[33mfirst")
	if got := describe(p.read("second")); got != "{c3|second}" {
		t.Errorf("got %q", got)
	}
}

func FuzzColours(f *testing.F) {
	for _, c := range colourCases {
		f.Add(c.line)
	}
	f.Add(strings.Repeat("\x1b[31ma\x1b[32mb", 100))
	known := regexp.MustCompile(`^((on )?c(\d|1[0-5]))?( ?[biu])*$`)
	f.Fuzz(func(t *testing.T, line string) {
		spans := new(pen).read(line)
		if len(spans) > maxSpans+1 {
			t.Errorf("%d spans", len(spans))
		}
		for _, s := range spans {
			if !known.MatchString(s.Class) || !utf8.ValidString(s.Text) ||
				strings.ContainsFunc(s.Text, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) {
				t.Errorf("got %q", s)
			}
		}
		if shown := plain(line); plain(shown) != shown {
			t.Errorf("%q changes when it is read again", shown)
		}
	})
}
