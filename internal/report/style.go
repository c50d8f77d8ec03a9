// Package report shows pipelines' problems and runs to people and programs.
package report

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/charmbracelet/x/ansi"
	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"github.com/ingot-ci/ingot/job"
)

// Screen is where messages for people go.
type Screen struct {
	io.Writer
	color bool
	// terminal is nil for a pipe or file.
	terminal *os.File
}

// NewScreen finds out what the writer can show.
func NewScreen(w io.Writer) Screen {
	screen := Screen{Writer: w}
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		screen.terminal, screen.color = file, os.Getenv("NO_COLOR") == ""
	}
	return screen
}

// IsTerminal reports whether the screen can be redrawn.
func (s Screen) IsTerminal() bool { return s.terminal != nil }

func (s Screen) size() (width, height int) {
	if s.terminal != nil {
		if width, height, err := term.GetSize(int(s.terminal.Fd())); err == nil && width > 0 && height > 0 {
			return width, height
		}
	}
	return 80, 24
}

// tone is the parameter of an ANSI style.
type tone string

const (
	bold   tone = "1"
	dim    tone = "2"
	red    tone = "31"
	green  tone = "32"
	yellow tone = "33"
	cyan   tone = "36"
)

func (s Screen) paint(t tone, text string) string {
	if !s.color || text == "" {
		return text
	}
	return "\x1b[" + string(t) + "m" + text + "\x1b[0m"
}

func (s Screen) printf(format string, args ...any) {
	_, _ = fmt.Fprintf(s, format, args...)
}

// Mark returns the symbol of a status.
func (s Screen) Mark(status job.Status) string {
	switch status {
	case job.Passed:
		return s.paint(green, "✓")
	case job.Failed:
		return s.paint(red, "✗")
	case job.Skipped:
		return s.paint(dim, "-")
	default:
		return s.WarningMark()
	}
}

func (s Screen) markOf(status job.Status, allowed bool) string {
	if allowed {
		return s.WarningMark()
	}
	return s.Mark(status)
}

// WarningMark returns the symbol of what is neither a pass nor a failure.
func (s Screen) WarningMark() string { return s.paint(yellow, "!") }

// Error prints an error and its fix, which may be empty.
func (s Screen) Error(message, fix string) {
	first, rest, _ := strings.Cut(message, "\n")
	if s.Hang(s.paint(red, "ingot:")+" ", first); rest != "" {
		s.printf("%s\n", printableLines(rest))
	}
	s.fix(fix)
}

func (s Screen) fix(fix string) {
	if fix != "" {
		s.hang("  "+s.paint(cyan, "fix:")+" ", printable(fix))
	}
}

// printable makes one line safe to show: what a job prints must not drive the
// terminal. Of a line that redraws itself, the last state is left.
func printable(line string) string {
	line = strings.TrimRight(line, "\r\n")
	line = ansi.Strip(strings.ToValidUTF8(line[strings.LastIndexByte(line, '\r')+1:], "\uFFFD"))
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\t' {
			return -1
		}
		return r
	}, line)
}

func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return strings.Join(lines, "\n")
}

// lastLines returns up to count printable lines from the end of a log.
func lastLines(log []byte, count int) []string {
	if log = bytes.TrimRight(log, "\r\n"); len(log) == 0 {
		return nil
	}
	lines := strings.Split(string(log), "\n")
	lines = lines[max(0, len(lines)-count):]
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return lines
}

// Duration writes a duration with the precision that a person cares about.
func Duration(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%.1fs", d.Seconds())
	}
	return d.Round(time.Second).String()
}

// Size writes a number of bytes.
func Size(n int64) string {
	return humanize.Bytes(uint64(max(n, 0)))
}

// Count writes a number with its noun, which takes a plain "s" in the plural.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func pad(text string, width int) string {
	return text + strings.Repeat(" ", max(0, width-ansi.StringWidth(text)))
}

// nameWidth is the width of a column of job names. A very long one sticks out.
func nameWidth(names []string) (width int) {
	const widest = 24
	for _, name := range names {
		width = max(width, min(widest, ansi.StringWidth(name)))
	}
	return width
}

// verdict describes how a job ended, in a few words.
func verdict(outcome job.Outcome) string {
	switch {
	case outcome.Status == job.Passed && outcome.Cached:
		return "cached"
	case outcome.Status == job.Passed || outcome.Status == job.Failed:
		text := fmt.Sprintf("%s in %s", outcome.Status, Duration(outcome.Duration))
		if host := outcome.Result.Host; host != "" && host != "local" {
			text += " on " + host
		}
		if outcome.Attempts > 1 {
			text += fmt.Sprintf(", on attempt %d", outcome.Attempts)
		}
		if outcome.Allowed {
			text += ", which is allowed"
		}
		return text
	case outcome.Status == job.Skipped && len(outcome.Why) > 0:
		return "skipped: " + outcome.Why[0]
	}
	return string(outcome.Status)
}
