// Package screen prints messages for people. It colours, wraps and aligns them on a terminal, and keeps text from
// jobs and files from driving that terminal.
package screen

import (
	"fmt"
	"io"
	"os"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

// A screen whose size is unknown counts as a terminal of this size.
const (
	defaultWidth  = 80
	defaultHeight = 24
)

// Screen is where messages for people go: a terminal, a pipe or a file.
type Screen struct {
	io.Writer
	color bool
	// terminal is nil for a pipe or a file.
	terminal *os.File
}

// New returns a Screen that writes to w, and finds out whether w can show colours and be redrawn.
func New(w io.Writer) Screen {
	file, isFile := w.(*os.File)
	if !isFile || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return Screen{Writer: w}
	}
	return Screen{Writer: w, terminal: file, color: os.Getenv("NO_COLOR") == ""}
}

// IsTerminal reports whether the screen can be redrawn.
func (s Screen) IsTerminal() bool { return s.terminal != nil }

// Size returns the current size of the terminal in cells, or a usual size if there is no terminal to ask.
func (s Screen) Size() (width, height int) {
	if s.terminal == nil {
		return defaultWidth, defaultHeight
	}
	width, height, err := term.GetSize(int(s.terminal.Fd()))
	if err != nil || width <= 0 || height <= 0 {
		return defaultWidth, defaultHeight
	}
	return width, height
}

// Style is a colour or a weight of text.
type Style ansi.Attr

// The styles that Paint applies.
const (
	Bold   = Style(ansi.AttrBold)
	Dim    = Style(ansi.AttrFaint)
	Red    = Style(ansi.AttrRedForegroundColor)
	Green  = Style(ansi.AttrGreenForegroundColor)
	Yellow = Style(ansi.AttrYellowForegroundColor)
	Cyan   = Style(ansi.AttrCyanForegroundColor)
)

// Paint returns text in a style, or unchanged if the screen shows no colours.
func (s Screen) Paint(style Style, text string) string {
	if !s.color || text == "" {
		return text
	}
	return ansi.SGR(ansi.Attr(style)) + text + ansi.SGR(ansi.AttrReset)
}

// Printf prints formatted text as it is. It ignores a failed write, since there is nowhere left to report one.
func (s Screen) Printf(format string, args ...any) {
	_, _ = fmt.Fprintf(s, format, args...)
}
