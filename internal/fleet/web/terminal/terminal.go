// Package terminal turns what a program has printed for a terminal into text and CSS classes for a web page.
package terminal

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
)

// maxSpans bounds the HTML elements of one line. The text after that many spans has no style.
const maxSpans = 64

// Span is a piece of a line in one style. Class holds nothing but class names from the stylesheet.
type Span struct{ Text, Class string }

// ParseLine turns a line of a program's output into spans. It starts in the given style, and leaves in it the style
// that the next line starts in.
//
// If a line redraws itself, as a progress bar does, only its last state is kept. Escape sequences other than styles are
// dropped, as are control characters and the characters that reorder text.
func ParseLine(line string, style *Style) []Span {
	spans := spanBuilder{class: style.class()}
	// atLineStart is true from a return to the first column until the next character, which replaces the line.
	atLineStart := false
	for line != "" {
		if line[0] == ansi.ESC {
			sequence := firstSequence(line)
			line = line[len(sequence):]
			parameters, command := splitControlSequence(sequence)
			if command == selectGraphicRendition {
				style.apply(parameters)
				spans.setClass(style.class())
			}
			if command == cursorToColumn && (parameters == "" || parameters == "0" || parameters == "1") {
				atLineStart = true
			}
			continue
		}

		char, size := utf8.DecodeRuneInString(line)
		line = line[size:]
		switch {
		case char == '\r':
			atLineStart = true
		case isDisplayed(char):
			if atLineStart {
				spans.restart(style.class())
				atLineStart = false
			}
			spans.text.WriteRune(char)
		}
	}
	spans.flush()
	return spans.finished
}

// isDisplayed is false for control characters other than a tab, and for the characters that reorder text.
func isDisplayed(char rune) bool {
	if char < utf8.RuneSelf {
		return char == '\t' || (char >= ' ' && char != ansi.DEL)
	}
	return !unicode.IsControl(char) && !unicode.Is(unicode.Bidi_Control, char)
}

// spanBuilder collects the spans of one line.
type spanBuilder struct {
	finished []Span
	// text and class belong to the span that is being built.
	text  strings.Builder
	class string
}

// setClass starts a new span if the class differs from the current one, unless the line has maxSpans spans already.
func (b *spanBuilder) setClass(class string) {
	if class == b.class || len(b.finished) >= maxSpans {
		return
	}
	b.flush()
	b.class = class
	if len(b.finished) == maxSpans {
		b.class = ""
	}
}

// flush ends the current span, if it has any text.
func (b *spanBuilder) flush() {
	if b.text.Len() > 0 {
		b.finished = append(b.finished, Span{Text: b.text.String(), Class: b.class})
		b.text.Reset()
	}
}

// restart discards the line so far.
func (b *spanBuilder) restart(class string) {
	b.finished = nil
	b.text.Reset()
	b.class = class
}

// firstSequence returns the escape sequence at the start of a text, which must start with ESC. It corrects the decoder
// in three cases, in which the decoder would show a part of a sequence as text, or hide text.
func firstSequence(text string) string {
	// The decoder ends a string at the byte 0x9C, which UTF-8 also uses within characters such as "✓".
	if startsControlString(text) {
		// The terminator that follows, BEL or ESC \, is dropped by itself.
		length := strings.IndexAny(text[1:], "\a\x1b")
		if length < 0 {
			return text
		}
		return text[:1+length]
	}

	_, _, length, _ := ansi.DecodeSequence(text, ansi.NormalState, nil)
	if !ansi.HasCsiPrefix(text) {
		// The decoder reads on after "ESC ( [" and the like, whose last byte would start a longer sequence after ESC.
		if last := strings.IndexAny(text[:length], "[]PX^_"); last >= 0 {
			length = last + 1
		}
		return text[:length]
	}

	// The decoder stops at a parameter that is out of place, whereas a terminal drops all up to the final byte.
	for !hasFinalByte(text[:length]) && length < len(text) && ' ' <= text[length] && text[length] <= '?' {
		_, _, more, _ := ansi.DecodeSequence(text[length:], ansi.PrefixState, nil)
		length += more
	}
	return text[:length]
}

// startsControlString reports whether a text starts with a sequence that carries a string, such as a window's title
// or the target of a link.
func startsControlString(text string) bool {
	return ansi.HasOscPrefix(text) || ansi.HasDcsPrefix(text) ||
		ansi.HasApcPrefix(text) || ansi.HasPmPrefix(text) || ansi.HasSosPrefix(text)
}

// A control sequence consists of controlPrefix, parameters, and a final byte that names its command.
const (
	controlPrefix          = "\x1b["
	selectGraphicRendition = 'm'
	cursorToColumn         = 'G'
)

// hasFinalByte reports whether a control sequence is complete.
func hasFinalByte(sequence string) bool {
	return len(sequence) > len(controlPrefix) && sequence[len(sequence)-1] >= '@'
}

// splitControlSequence returns the parameters and the command of a control sequence. For any other sequence, or an
// incomplete one, the command is 0.
func splitControlSequence(sequence string) (parameters string, command byte) {
	if !ansi.HasCsiPrefix(sequence) || !hasFinalByte(sequence) {
		return "", 0
	}
	last := len(sequence) - 1
	return sequence[len(controlPrefix):last], sequence[last]
}

// PlainText returns what a terminal would show of the given lines, without their styles.
func PlainText(text string) string {
	var shown strings.Builder
	for line := range strings.Lines(text) {
		for _, piece := range ParseLine(line, &Style{}) {
			shown.WriteString(piece.Text)
		}
		if strings.HasSuffix(line, "\n") {
			shown.WriteByte('\n')
		}
	}
	return shown.String()
}
