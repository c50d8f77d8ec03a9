package screen

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
)

// Printable makes one line safe to show, since what a job prints must not drive the terminal. It drops escape
// sequences and control characters. Of a line that redraws itself with carriage returns, it keeps the last state.
func Printable(line string) string {
	line = strings.TrimRight(line, "\r\n")
	line = line[strings.LastIndexByte(line, '\r')+1:]
	line = ansi.Strip(strings.ToValidUTF8(line, "\uFFFD"))
	return strings.Map(dropControl, line)
}

func dropControl(r rune) rune {
	if unicode.IsControl(r) && r != '\t' {
		return -1
	}
	return r
}

// PrintableLines applies Printable to each line of a text.
func PrintableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Printable(line)
	}
	return strings.Join(lines, "\n")
}

// LastLines returns up to count printable lines from the end of a log, or nil if the log is empty.
func LastLines(log []byte, count int) []string {
	log = bytes.TrimRight(log, "\r\n")
	if len(log) == 0 {
		return nil
	}

	lines := strings.Split(string(log), "\n")
	lines = lines[max(0, len(lines)-count):]
	for i, line := range lines {
		lines[i] = Printable(line)
	}
	return lines
}

// FirstAndMore returns the first of some items in printable form, and says how many follow. There is at least one.
func FirstAndMore(items []string) string {
	if len(items) == 1 {
		return Printable(items[0])
	}
	return fmt.Sprintf("%s (and %d more)", Printable(items[0]), len(items)-1)
}

// Pad appends spaces to text until it fills width cells.
func Pad(text string, width int) string {
	return text + Spaces(width-ansi.StringWidth(text))
}

// Spaces returns count spaces, or none if count is negative.
func Spaces(count int) string { return strings.Repeat(" ", max(0, count)) }

// NameWidth returns the width of a column of names. A very long name sticks out, and does not widen the column.
func NameWidth(names []string) int {
	const maxWidth = 24
	width := 0
	for _, name := range names {
		width = max(width, ansi.StringWidth(name))
	}
	return min(width, maxWidth)
}
