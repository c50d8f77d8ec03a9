// Package report shows pipelines' problems and runs to people and programs.
package report

import (
	"fmt"
	"io"
	"os"
	"strings"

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
		screen.terminal = file
		screen.color = os.Getenv("NO_COLOR") == ""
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
	s.Hang(s.paint(red, "ingot:")+" ", first)
	if rest != "" {
		s.printf("%s\n", printableLines(rest))
	}
	s.fix(fix)
}

func (s Screen) fix(fix string) {
	if fix != "" {
		s.hang("  "+s.paint(cyan, "fix:")+" ", printable(fix))
	}
}
