package report

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"

	"github.com/ingot-ci/ingot/pipeline"
)

// Problems prints each problem with its line underlined and its fix.
func (s Screen) Problems(plan *pipeline.Plan, problems pipeline.Problems) {
	for _, problem := range problems {
		t := red
		label := ""
		if problem.Warning {
			t = yellow
			label = s.paint(yellow, "warning:") + " "
		}
		s.hang(s.paint(bold, problem.Pos.String()+":")+" ", label+printable(problem.Message))
		s.place(plan, problem.Pos, t)
		s.fix(problem.Fix)
	}
}

// place shows a position and, inside a template, each `uses` that led there.
func (s Screen) place(plan *pipeline.Plan, pos pipeline.Position, t tone) {
	s.excerpt(plan, pos, t)
	for use := pos.UsedAt; use != nil; use = use.UsedAt {
		s.hang("  ", "in the template used at "+s.paint(bold, printable(use.String())))
		s.excerpt(plan, *use, dim)
	}
}

// excerpt prints a line of the pipeline with the value at pos underlined.
func (s Screen) excerpt(plan *pipeline.Plan, pos pipeline.Position, t tone) {
	// A line that wraps would not stand above its marks.
	number := strconv.Itoa(pos.Line)
	room := max(s.columns()-len(number)-len("   | "), 8)
	line := []rune(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, plan.Line(pos)))
	if len(line) == 0 {
		return
	}
	start := min(max(pos.Column-1, 0), len(line))
	before := string(line[:start])
	rest := string(line[start:])
	context := min(60, max(room/3, room-1-ansi.StringWidth(rest)))
	if excess := ansi.StringWidth(before) - context; excess > 0 {
		before = ansi.TruncateLeft(before, excess, "…")
	}
	rest = ansi.Truncate(rest, min(80, room-ansi.StringWidth(before)), "…")
	s.printf("  %s %s%s\n", s.paint(dim, number+" |"), before, rest)
	s.printf("  %s %s%s\n", s.paint(dim, pad("", len(number))+" |"), pad("", ansi.StringWidth(before)),
		s.paint(t, strings.Repeat("^", max(1, ansi.StringWidth(firstValue(before, rest))))))
}

// firstValue returns the YAML key or value that text starts with.
func firstValue(before, text string) string {
	if text != "" && (text[0] == '"' || text[0] == '\'') {
		if end := strings.IndexByte(text[1:], text[0]); end >= 0 {
			return text[:end+2]
		}
	}
	enders := []string{": ", " #"}
	if strings.ContainsAny(before, "[{") {
		enders = append(enders, ",", "]", "}")
	}
	text += " "
	for _, ender := range enders {
		text, _, _ = strings.Cut(text, ender)
	}
	return strings.TrimRight(text, " ")
}
