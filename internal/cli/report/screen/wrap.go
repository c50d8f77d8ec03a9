package screen

import (
	"math"
	"regexp"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// WrapWidth returns the width at which messages wrap. A pipe has no limit, since its reader wants each message on
// one line.
func (s Screen) WrapWidth() int {
	if !s.IsTerminal() {
		return math.MaxInt32
	}
	width, _ := s.Size()
	return width
}

// wordPattern matches a word with the spaces before it. A command in backquotes counts as one word, so that it stays
// on one line and can be copied.
var wordPattern = regexp.MustCompile(" *(?:`[^`]*`|[^ ])+")

// Wrap returns head followed by text, which is broken between words to fit width. Later lines start below the first
// word of the text, unless that leaves them little room.
//
// The functions ansi.Wrap and ansi.Wordwrap do not serve here: they have no hanging indent, and they break at every
// hyphen and inside backquotes, which would split a flag or a command.
func Wrap(head, text string, width int) string {
	const (
		// minRoom is the least width that is worth leaving beside the head.
		minRoom = 28
		// narrowIndent is how far later lines are indented from the start of the head, where there is less room.
		narrowIndent = 4
	)
	column := ansi.StringWidth(head)
	indent := column
	if width-indent < minRoom {
		headIndent := len(head) - len(strings.TrimLeft(head, " "))
		indent = min(indent, headIndent+narrowIndent)
	}

	var out strings.Builder
	out.WriteString(head)
	for _, word := range wordPattern.FindAllString(text, -1) {
		if column > indent && column+ansi.StringWidth(word) > width {
			out.WriteString("\n" + Spaces(indent))
			word = strings.TrimLeft(word, " ")
			column = indent
		}
		out.WriteString(word)
		column += ansi.StringWidth(word)
	}
	return out.String()
}

// Hang prints text behind a head, with a hanging indent. It makes the text printable, and wraps it to fit a terminal.
func (s Screen) Hang(head, text string) {
	for line := range strings.SplitSeq(text, "\n") {
		s.HangStyled(head, Printable(line))
		head = Spaces(ansi.StringWidth(head))
	}
}

// HangStyled is like Hang for one line that may hold styles. The caller has made untrusted parts of it printable.
func (s Screen) HangStyled(head, text string) {
	s.Printf("%s\n", Wrap(head, text, s.WrapWidth()))
}

// Terms prints pairs of a term and its meaning. A meaning stands beside its term or, on a narrow terminal, below it.
func (s Screen) Terms(terms [][2]string) {
	// minRoom is the least width that is worth leaving beside the terms.
	const minRoom = 44
	termWidth := 0
	for _, pair := range terms {
		termWidth = max(termWidth, ansi.StringWidth(pair[0]))
	}

	for _, pair := range terms {
		term := pair[0]
		meaning := pair[1]
		if s.WrapWidth()-termWidth < minRoom {
			s.Hang("  ", term)
			s.Hang("      ", meaning)
		} else {
			s.Hang("  "+Pad(term, termWidth)+"  ", meaning)
		}
	}
}
