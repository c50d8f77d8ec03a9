package secret

import (
	"bytes"
	"cmp"
	"io"
	"slices"
)

// replacement is written in place of a secret.
const replacement = "***"

// Writer masks a stream, however the stream is split into writes.
type Writer struct {
	patterns *Patterns
	out      io.Writer
	// pending is the end of the stream that is held back, because it may be the start of a secret.
	pending []byte
	// base64Before counts the base64 characters that came directly before pending, up to minWrapWidth.
	base64Before int
	// replaced is how many bytes at the start of pending belong to a secret whose replacement is written already.
	replaced int
	found    bool
}

// Writer returns a Writer that passes what it gets on to out, with each match of the patterns replaced. It holds back
// only bytes that may be the start of a match, so the caller must close it at the end of the stream.
func (p *Patterns) Writer(out io.Writer) *Writer {
	return &Writer{patterns: p, out: out}
}

// Found reports whether anything has been replaced.
func (w *Writer) Found() bool { return w.found }

func (w *Writer) Write(data []byte) (int, error) {
	if len(w.patterns.literals) == 0 && len(w.patterns.quoted) == 0 {
		return w.out.Write(data)
	}
	w.pending = append(w.pending, data...)
	result := w.patterns.search(w.pending, w.base64Before)
	return len(data), w.flush(result.matches, result.undecided)
}

// Close passes on what was held back. It does not close the underlying writer.
func (w *Writer) Close() error {
	result := w.patterns.search(w.pending, w.base64Before)
	return w.flush(result.matches, len(w.pending))
}

// flush passes on pending up to the offset limit, with the matches replaced. Matches that overlap get one replacement.
func (w *Writer) flush(matches []span, limit int) error {
	slices.SortFunc(matches, func(a, b span) int { return cmp.Compare(a.start, b.start) })

	var masked []byte
	// done is the offset up to which pending has been copied or replaced. It passes limit if a match does.
	done := w.replaced
	for _, match := range matches {
		if match.start >= limit {
			break
		}
		if match.start >= done {
			masked = append(masked, w.pending[done:match.start]...)
			masked = append(masked, replacement...)
			w.found = true
		}
		done = max(done, match.end)
	}
	if done < limit {
		masked = append(masked, w.pending[done:limit]...)
	}

	w.replaced = max(0, done-limit)
	w.base64Before = trailingBase64(w.pending[:limit], w.base64Before)
	kept := copy(w.pending, w.pending[limit:])
	w.pending = w.pending[:kept]

	if len(masked) == 0 {
		return nil
	}
	_, err := w.out.Write(masked)
	return err
}

// span is the bytes of a text from start up to, but without, end.
type span struct{ start, end int }

// searchResult is what a search has found in a text of which more may follow.
type searchResult struct {
	// matches may overlap, and are in no order.
	matches []span
	// undecided is the offset from which the text's end could be the start of a match. If it cannot, undecided is the
	// text's length.
	undecided int
}

func (r *searchResult) merge(other searchResult) {
	r.matches = append(r.matches, other.matches...)
	r.undecided = min(r.undecided, other.undecided)
}

// search finds all patterns in a text that comes directly after base64Before characters of base64.
func (p *Patterns) search(text []byte, base64Before int) searchResult {
	result := p.searchLiterals(text)
	for _, quoted := range p.quoted {
		result.merge(quoted.search(text))
	}

	unwrapped := unwrapBase64(text, base64Before)
	if len(unwrapped.breaks) > 0 {
		result.merge(unwrapped.toOriginal(p.searchLiterals(unwrapped.text)))
	}
	return result
}

func (p *Patterns) searchLiterals(text []byte) searchResult {
	result := searchResult{undecided: len(text)}
	for _, literal := range p.literals {
		result.matches = appendOccurrences(result.matches, text, literal)

		// Look for the earliest end of the text that is a proper start of the literal.
		earliest := max(0, len(text)-len(literal)+1)
		for start := earliest; start < result.undecided; start++ {
			if text[start] == literal[0] && bytes.HasPrefix(literal, text[start:]) {
				result.undecided = start
				break
			}
		}
	}
	return result
}

// appendOccurrences appends every place at which a literal occurs in text, including places that overlap.
func appendOccurrences(matches []span, text, literal []byte) []span {
	from := 0
	for {
		index := bytes.Index(text[from:], literal)
		if index < 0 {
			return matches
		}
		start := from + index
		matches = append(matches, span{start: start, end: start + len(literal)})
		from = start + 1
	}
}
