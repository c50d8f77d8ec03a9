// Package secret reads secret values and keeps them out of what is shown or stored.
package secret

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"strings"
)

const (
	replacement = "***"
	// minWrapped is the shortest line that base64 tools wrap at.
	minWrapped = 60
	// MinSought is the length of the shortest value that Sought looks for.
	MinSought = 8
)

// Patterns is the forms of some secret values. It is safe for concurrent use.
type Patterns struct {
	// forms is looked for as it stands, also across wrapped lines. quoted allows for escapes.
	forms  [][]byte
	quoted []*quoted
}

// Masked returns the patterns to hide in logs: every form of every value.
func Masked(values []string) *Patterns {
	var lines []string
	for _, value := range values {
		lines = append(lines, lineForms(value)...)
	}
	return newPatterns(values, lines)
}

// Sought returns the patterns that prove a leak in a file that cannot be
// altered. Short values and single lines would be found there by chance.
func Sought(values []string) *Patterns {
	return newPatterns(slices.DeleteFunc(slices.Clone(values), IsShort), nil)
}

// IsShort reports whether a file may hold a value by chance, so that Sought leaves it out.
func IsShort(value string) bool {
	return len(strings.TrimSpace(value)) < MinSought
}

func newPatterns(values, lines []string) *Patterns {
	texts := slices.Clone(lines)
	var forms []string
	for _, value := range values {
		if trimmed := strings.TrimSpace(value); trimmed != "" {
			texts = append(texts, trimmed)
		}
		forms = append(forms, encodedForms(value)...)
	}
	p := &Patterns{}
	slices.Sort(texts)
	for _, text := range slices.Compact(texts) {
		forms = append(forms, text)
		if needsQuoting(text) {
			p.quoted = append(p.quoted, newQuoted(text))
		}
	}
	slices.Sort(forms)
	for _, form := range slices.Compact(forms) {
		p.forms = append(p.forms, []byte(form))
	}
	return p
}

// Mask returns text with the patterns replaced.
func (p *Patterns) Mask(text string) string {
	var out strings.Builder
	w := p.Writer(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

// Writer returns a writer that passes on to w what it gets, with the patterns
// replaced. It holds back only what may be the start of one, until Close.
func (p *Patterns) Writer(w io.Writer) *Writer {
	return &Writer{patterns: p, out: w}
}

// Writer masks a stream, however it is split into writes.
type Writer struct {
	patterns *Patterns
	out      io.Writer
	pending  []byte
	// run counts the base64 characters that came directly before pending.
	run int
	// covered is how much of pending the last replacement stands for already.
	covered int
	found   bool
}

// Found reports whether anything has been replaced.
func (w *Writer) Found() bool { return w.found }

func (w *Writer) Write(p []byte) (int, error) {
	if len(w.patterns.forms) == 0 && len(w.patterns.quoted) == 0 {
		return w.out.Write(p)
	}
	w.pending = append(w.pending, p...)
	return len(p), w.release(false)
}

// Close passes on what was held back. It does not close the underlying writer.
func (w *Writer) Close() error {
	return w.release(true)
}

type span struct{ start, end int }

// release passes on as much of pending as no later write can make a secret.
func (w *Writer) release(all bool) error {
	spans, undecided := w.patterns.search(w.pending, nil)
	for _, q := range w.patterns.quoted {
		more, alsoUndecided := q.search(w.pending)
		spans = append(spans, more...)
		undecided = min(undecided, alsoUndecided)
	}
	if joined, breaks := unwrap(w.pending, w.run); len(breaks) > 0 {
		more, alsoUndecided := w.patterns.search(joined, breaks)
		spans = append(spans, more...)
		undecided = min(undecided, alsoUndecided)
	}
	if all {
		undecided = len(w.pending)
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })

	var out []byte
	done := w.covered
	for _, s := range spans {
		if s.start >= undecided {
			break
		}
		if s.start >= done {
			out = append(append(out, w.pending[done:s.start]...), replacement...)
			w.found = true
		}
		done = max(done, s.end)
	}
	if done < undecided {
		out = append(out, w.pending[done:undecided]...)
	}
	w.covered = max(0, done-undecided)
	w.run = base64Run(w.pending[:undecided], w.run)
	w.pending = w.pending[:copy(w.pending, w.pending[undecided:])]
	if len(out) == 0 {
		return nil
	}
	_, err := w.out.Write(out)
	return err
}

// search returns where the patterns occur in text, and from where on its end
// could be the start of one. Both are offsets from before breaks were removed.
func (p *Patterns) search(text []byte, breaks []lineBreak) (spans []span, undecided int) {
	undecided = len(text)
	for _, form := range p.forms {
		for from := 0; ; {
			i := bytes.Index(text[from:], form)
			if i < 0 {
				break
			}
			spans = append(spans, span{restore(breaks, from+i), restore(breaks, from+i+len(form)-1) + 1})
			from += i + 1
		}
		for start := max(0, len(text)-len(form)+1); start < undecided; start++ {
			if text[start] == form[0] && bytes.HasPrefix(form, text[start:]) {
				undecided = start
			}
		}
	}
	return spans, restore(breaks, undecided)
}

// lineBreak is a removed byte. It stood before offset at of the joined text.
type lineBreak struct{ at int }

// unwrap joins the lines that a base64 tool has wrapped. The text follows run
// base64 characters.
func unwrap(text []byte, run int) (joined []byte, breaks []lineBreak) {
	for line := range bytes.Lines(text) {
		content := bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
		if base64Run(content, run) < minWrapped {
			content = line
		}
		joined = append(joined, content...)
		for range len(line) - len(content) {
			breaks = append(breaks, lineBreak{at: len(joined)})
		}
		run = 0
	}
	return joined, breaks
}

func restore(breaks []lineBreak, offset int) int {
	before, _ := slices.BinarySearchFunc(breaks, offset+1,
		func(b lineBreak, target int) int { return cmp.Compare(b.at, target) })
	return offset + before
}

// base64Run counts, up to minWrapped, the base64 characters that text ends
// with. The text follows run of them.
func base64Run(text []byte, run int) int {
	for count := range min(len(text), minWrapped) {
		c := text[len(text)-1-count]
		if isLetter := c|0x20 >= 'a' && c|0x20 <= 'z'; !isLetter && !strings.ContainsRune("0123456789+/-_", rune(c)) {
			return count
		}
	}
	return min(len(text)+run, minWrapped)
}
