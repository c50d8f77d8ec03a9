package outer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"unicode/utf8"
)

// Format is what a stream holds, and so how a command in it can be made harmless.
type Format int

const (
	// Text gets a space into each marker, and loses its escape sequences and control characters.
	Text Format = iota
	// JSON gets an escape for a marker's last character, so its values stay the same.
	JSON
	// Binary cannot be altered. A marker in it is an error.
	Binary
)

var errCommand = errors.New("the output holds text that the outer CI would take for a command; run this outside it")

// markers start a command: of GitHub and Azure, GitLab, and Jenkins. GitHub's "::" counts only at the start of a line.
var markers = [][]byte{
	[]byte("\n::"), []byte("##["), []byte("##vso["), []byte("section_start:"), []byte("section_end:"), []byte("[8mha:"),
}

const (
	escape = 0x1b
	del    = 0x7f
)

// Guard passes a stream on so that no system finds a command in it, however it is split
// into writes. It holds nothing back. It is safe for concurrent use.
type Guard struct {
	mu     sync.Mutex
	out    io.Writer
	format Format
	// seen holds the last characters that count for a marker, the newest at its end.
	seen []byte
	// last is the byte that was passed on last.
	last byte
	// afterReturn is true behind "\r". sequence is escape or '[' inside an escape sequence.
	afterReturn bool
	sequence    byte
	buffer      []byte
}

// NewGuard returns a Guard that writes to out.
func NewGuard(out io.Writer, format Format) *Guard {
	return &Guard{out: out, format: format, seen: []byte{'\n'}, last: '\n'}
}

func (g *Guard) Write(p []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	safe := g.buffer[:0]
	for _, c := range p {
		if g.format == Text {
			var kept bool
			c, kept = g.plain(c)
			if !kept {
				continue
			}
		}
		switch {
		case !g.completes(c):
			safe = append(safe, c)
		case g.format == Text:
			safe = append(safe, ' ', c)
		case g.format == JSON:
			safe = fmt.Appendf(safe, `\u%04x`, c)
		default:
			return 0, errCommand
		}
		g.last = c
	}
	g.buffer = safe
	if _, err := g.out.Write(safe); err != nil {
		return 0, err
	}
	return len(p), nil
}

// plain drops colours and control characters, and makes any line ending "\n".
func (g *Guard) plain(c byte) (_ byte, kept bool) {
	sequence := g.sequence
	afterReturn := g.afterReturn
	g.sequence = 0
	g.afterReturn = c == '\r'
	switch {
	case c == escape:
		g.sequence = escape
		return c, false
	case sequence == escape && c == '[', sequence == '[' && c >= ' ' && c < '@':
		g.sequence = '['
		return c, false
	case sequence == '[' && c >= '@' && c < del:
		return c, false
	case c == '\r' || c == '\n':
		return '\n', !afterReturn
	}
	return c, c >= ' ' && c != del || c == '\t'
}

// completes notes a character, and reports whether it is the last of a marker.
func (g *Guard) completes(c byte) bool {
	const longest = len("section_start:")
	switch {
	case c == '\r':
		c = '\n'
	case c == ' ' || c == '\t':
		if g.seen[len(g.seen)-1] == '\n' {
			return false
		}
	case c != '\n' && c < ' ' || c >= utf8.RuneSelf-1:
		// The runners compare as .NET does, which overlooks control characters and many others, such as a zero-width space.
		return false
	}
	if len(g.seen) > 256 {
		g.seen = append(g.seen[:0], g.seen[len(g.seen)-longest:]...)
	}
	g.seen = append(g.seen, c)
	if c != ':' && c != '[' {
		return false
	}
	for _, marker := range markers {
		if bytes.HasSuffix(g.seen, marker) {
			return true
		}
	}
	return false
}

// Command writes a line of Ingot's own as it is.
func (g *Guard) Command(line string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.endLine(line + "\n")
}

// Close ends an open line of text, which the next program's output could complete to a marker.
func (g *Guard) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.format == Text {
		g.endLine("")
	}
}

func (g *Guard) endLine(next string) {
	if g.last != '\n' {
		next = "\n" + next
	}
	g.seen = append(g.seen[:0], '\n')
	g.last = '\n'
	g.sequence = 0
	if next != "" {
		_, _ = io.WriteString(g.out, next)
	}
}

// defuse returns text as a Guard would pass it on.
func defuse(text string) string {
	var safe strings.Builder
	_, _ = io.WriteString(NewGuard(&safe, Text), text)
	return safe.String()
}
