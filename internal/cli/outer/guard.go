package outer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/charmbracelet/x/ansi"
)

// Format is what a stream holds. It decides how a Guard makes a command in the stream harmless.
type Format int

const (
	// Text gets a space before the last character of each marker, and loses its colours and control characters.
	Text Format = iota
	// JSON gets an escape in place of a marker's last character, so the document's values stay the same.
	JSON
	// Binary cannot be altered, so a marker in it is an error.
	Binary
)

var errCommand = errors.New("the output holds text that the outer CI would take for a command; run this outside it")

// markers lists the texts that start a command. Each ends with ':' or '[', on which completesMarker relies.
var markers = [][]byte{
	[]byte("\n::"),           // GitHub, only at the start of a line
	[]byte("##["),            // GitHub and Azure
	[]byte("##vso["),         // Azure
	[]byte("section_start:"), // GitLab
	[]byte("section_end:"),   // GitLab
	[]byte("[8mha:"),         // Jenkins
}

const (
	longestMarker = len("section_start:")
	// maxRecent is the length at which Guard.recent is cut back to longestMarker.
	maxRecent = 256
)

// escapeState says how much of an escape sequence a Guard has read.
type escapeState byte

const (
	outsideSequence escapeState = iota
	// afterEscape follows the character ESC.
	afterEscape
	// inControlSequence follows "ESC [", and lasts until the final character of the sequence.
	inControlSequence
)

// Guard passes a stream on so that no system finds a command in it, however the stream is split into writes. It holds
// nothing back. It is safe for concurrent use.
type Guard struct {
	mu     sync.Mutex
	out    io.Writer
	format Format
	// recent holds the last characters that count for a marker, with the newest at its end. It is never empty.
	recent []byte
	// lastWritten is the byte that was passed on last.
	lastWritten byte
	// afterReturn is true if the byte that was read last is "\r".
	afterReturn bool
	escape      escapeState
	// buffer is kept so that a Write need not allocate.
	buffer []byte
}

// NewGuard returns a Guard that writes to out.
func NewGuard(out io.Writer, format Format) *Guard {
	return &Guard{out: out, format: format, recent: []byte{'\n'}, lastWritten: '\n'}
}

func (g *Guard) Write(p []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()

	safe := g.buffer[:0]
	for _, c := range p {
		if g.format == Text && !g.isOrdinary(c) {
			var keep bool
			c, keep = g.filterText(c)
			if !keep {
				continue
			}
		}
		switch {
		case !g.completesMarker(c):
			safe = append(safe, c)
		case g.format == Text:
			safe = append(safe, ' ', c)
		case g.format == JSON:
			safe = fmt.Appendf(safe, `\u%04x`, c)
		default:
			return 0, errCommand
		}
		g.lastWritten = c
	}
	g.buffer = safe

	if _, err := g.out.Write(safe); err != nil {
		return 0, err
	}
	return len(p), nil
}

// isOrdinary reports whether filterText would keep a byte, and leave its own state as it is. Most bytes are ordinary,
// and this test is much cheaper than that call.
func (g *Guard) isOrdinary(c byte) bool {
	return c >= ' ' && c != ansi.DEL && g.escape == outsideSequence && !g.afterReturn
}

// filterText returns the byte to pass on for the next byte of a text, if there is one. It drops control sequences,
// such as colours, and control characters, and it turns every line ending into "\n".
//
// It does not use ansi.DecodeSequence, which reads a stream as a terminal does and would drop more. That decoder takes
// all text after "ESC ]" for a part of one sequence until a terminator comes, so a job could hide the rest of the log.
// And where a write begins inside a UTF-8 character, it takes a byte such as 0x9b for the start of a sequence, so the
// result would depend on how the stream is split.
func (g *Guard) filterText(c byte) (filtered byte, keep bool) {
	state := g.escape
	afterReturn := g.afterReturn
	g.escape = outsideSequence
	g.afterReturn = c == '\r'

	switch {
	case c == ansi.ESC:
		g.escape = afterEscape
		return c, false
	case state == afterEscape && c == '[', state == inControlSequence && isParameterByte(c):
		g.escape = inControlSequence
		return c, false
	case state == inControlSequence && isFinalByte(c):
		return c, false
	case c == '\r' || c == '\n':
		return '\n', !afterReturn
	}
	return c, c >= ' ' && c != ansi.DEL || c == '\t'
}

// isParameterByte reports whether a control sequence goes on after a byte, and isFinalByte whether the byte ends it.
func isParameterByte(c byte) bool { return c >= ' ' && c <= '?' }
func isFinalByte(c byte) bool     { return c >= '@' && c <= '~' }

// completesMarker records the next byte of the output, and reports whether it is the last character of a marker.
func (g *Guard) completesMarker(c byte) bool {
	switch {
	case c == '\r':
		c = '\n'
	case c == ' ' || c == '\t':
		// Indentation does not keep "::" from counting as the start of a line.
		if g.recent[len(g.recent)-1] == '\n' {
			return false
		}
	case c != '\n' && c < ' ' || c >= ansi.DEL:
		// The runners compare text as .NET does, which overlooks control characters and many characters beyond ASCII,
		// such as a zero-width space. So none of these interrupts a marker.
		return false
	}

	if len(g.recent) > maxRecent {
		g.recent = append(g.recent[:0], g.recent[len(g.recent)-longestMarker:]...)
	}
	g.recent = append(g.recent, c)

	if c != ':' && c != '[' {
		return false
	}
	for _, marker := range markers {
		if bytes.HasSuffix(g.recent, marker) {
			return true
		}
	}
	return false
}

// Command writes one of Ingot's own commands unguarded, on a line of its own.
func (g *Guard) Command(line string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.writeAtLineStart(line + "\n")
}

// Close ends an open line of text, which the next program's output could otherwise complete to a marker.
func (g *Guard) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.format == Text {
		g.writeAtLineStart("")
	}
}

// writeAtLineStart ends the open line, if there is one, and then writes whole lines unguarded.
func (g *Guard) writeAtLineStart(lines string) {
	if g.lastWritten != '\n' {
		lines = "\n" + lines
	}
	g.recent = append(g.recent[:0], '\n')
	g.lastWritten = '\n'
	g.escape = outsideSequence
	if lines != "" {
		_, _ = io.WriteString(g.out, lines)
	}
}

// guardText returns text as a Guard for the format Text would pass it on.
func guardText(text string) string {
	var safe strings.Builder
	_, _ = io.WriteString(NewGuard(&safe, Text), text)
	return safe.String()
}
