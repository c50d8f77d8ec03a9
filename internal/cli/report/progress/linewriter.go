package progress

import (
	"bytes"
	"io"

	"github.com/ingot-ci/ingot/internal/cli/report/screen"
)

// maxLineBytes is the length at which a line is broken, so that a line without an end takes bounded memory.
const maxLineBytes = 64 << 10

// LineWriter writes a log as whole, printable lines, each behind a prefix.
type LineWriter struct {
	out    io.Writer
	prefix string
	// pending holds the start of a line whose end has not come yet.
	pending []byte
}

// NewLineWriter returns a LineWriter that writes to w, which should be buffered.
func NewLineWriter(w io.Writer, prefix string) *LineWriter {
	return &LineWriter{out: w, prefix: prefix}
}

func (w *LineWriter) Write(p []byte) (int, error) {
	for line := range bytes.Lines(p) {
		w.pending = append(w.pending, line...)
		if line[len(line)-1] != '\n' && len(w.pending) < maxLineBytes {
			continue
		}
		if err := w.Flush(); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// Flush ends the current line, if one has begun.
func (w *LineWriter) Flush() error {
	if len(w.pending) == 0 {
		return nil
	}
	line := bytes.TrimSuffix(w.pending, []byte("\n"))
	w.pending = w.pending[:0]

	// Most lines are plain ASCII, and skip the slower Printable.
	if !isPlainASCII(line) {
		line = []byte(screen.Printable(string(line)))
	}
	if _, err := io.WriteString(w.out, w.prefix); err != nil {
		return err
	}
	_, err := w.out.Write(append(line, '\n'))
	return err
}

// isPlainASCII reports whether a line has only tabs and printable ASCII characters.
func isPlainASCII(line []byte) bool {
	for _, c := range line {
		if c < ' ' && c != '\t' || c > '~' {
			return false
		}
	}
	return true
}
