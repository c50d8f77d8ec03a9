package web

import (
	"strings"
	"testing"

	"github.com/ingot-ci/ingot/internal/api"
)

func repeated(text string, count int64) (lines []api.Line) {
	for i := range count {
		lines = append(lines, api.Line{Number: i + 1, Text: text})
	}
	return lines
}

func TestWindowOfLongLinesKeepsTheSideThatWasAskedFor(t *testing.T) {
	const fit = windowBytes / api.MaxLine
	all := repeated(strings.Repeat("x", api.MaxLine), 200)
	if got := paint(all, 11, false); len(got) != fit || got[0].Number != 11 {
		t.Errorf("got %d lines from %d", len(got), got[0].Number)
	}
	if got := paint(all, 0, true); len(got) != fit || got[fit-1].Number != 200 {
		t.Errorf("got %d lines from %d", len(got), got[0].Number)
	}
}

func TestWindowOfManyColoursLosesThemButNoText(t *testing.T) {
	spans := 0
	for _, l := range paint(repeated(strings.Repeat("\x1b[31ma\x1b[32mb", 20), windowLines), 1, false) {
		text := ""
		for _, s := range l.Spans {
			text += s.Text
		}
		if spans += len(l.Spans); text != strings.Repeat("ab", 20) {
			t.Fatalf("line %d is %q", l.Number, text)
		}
	}
	if spans < windowSpans || spans > windowSpans+windowLines {
		t.Errorf("got %d spans", spans)
	}
}
