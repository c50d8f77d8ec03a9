package report

import (
	"math"
	"regexp"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// columns has no limit for a pipe, whose reader wants each message on one line.
func (s Screen) columns() int {
	if !s.IsTerminal() {
		return math.MaxInt32
	}
	width, _ := s.size()
	return width
}

// unbroken matches a word with the spaces before it. A command in backquotes is one word, so that it can be copied.
var unbroken = regexp.MustCompile(" *(?:`[^`]*`|[^ ])+")

// wrap breaks text between words. Its later lines start below its first, unless that leaves little room.
func wrap(head, text string, width int) string {
	const leastRoom = 28
	column := ansi.StringWidth(head)
	indent := column
	if width-indent < leastRoom {
		indent = min(indent, len(head)-len(strings.TrimLeft(head, " "))+4)
	}
	var out strings.Builder
	out.WriteString(head)
	for _, word := range unbroken.FindAllString(text, -1) {
		if column > indent && column+ansi.StringWidth(word) > width {
			out.WriteString("\n" + pad("", indent))
			word = strings.TrimLeft(word, " ")
			column = indent
		}
		out.WriteString(word)
		column += ansi.StringWidth(word)
	}
	return out.String()
}

// hang prints text, which may be painted, behind a head.
func (s Screen) hang(head, text string) {
	s.printf("%s\n", wrap(head, text, s.columns()))
}

// Hang prints text behind a head, and wraps it to fit a terminal.
func (s Screen) Hang(head, text string) {
	for line := range strings.SplitSeq(text, "\n") {
		s.hang(head, printable(line))
		head = pad("", ansi.StringWidth(head))
	}
}

// Terms prints a list of terms with their meanings: beside them or, on a narrow terminal, below.
func (s Screen) Terms(terms [][2]string) {
	width := 0
	for _, term := range terms {
		width = max(width, ansi.StringWidth(term[0]))
	}
	for _, term := range terms {
		if s.columns()-width < 44 {
			s.Hang("  ", term[0])
			s.Hang("      ", term[1])
		} else {
			s.Hang("  "+pad(term[0], width)+"  ", term[1])
		}
	}
}

// Heading prints a title after an empty line.
func (s Screen) Heading(title string) { s.printf("\n%s\n", s.paint(bold, title)) }
