package secret

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

const (
	// quoting holds the characters with which a shell closes one kind of quotes and opens
	// another, as in 'a'$'\t''b', and with which text is escaped a second time.
	quoting = `'"$\`
	// maxQuoting is how many of them may stand between two characters of a value.
	maxQuoting = 7
)

// spellingsOfByte holds byteSpellings for every byte, without repetitions.
var spellingsOfByte = sync.OnceValue(func() *[256][]string {
	var table [256][]string
	for b := range table {
		table[b] = slices.Compact(slices.Sorted(slices.Values(byteSpellings(byte(b)))))
	}
	return &table
})

// quoted finds a value that has characters other than letters and digits, however it is quoted.
// Programs and locales differ in which characters they escape and how, so a list of whole
// forms would miss some. Here each character may have any of its spellings.
type quoted struct {
	value string
	// characters holds the spellings of each character beyond ASCII.
	characters map[rune][]string
	// prefix is the letters and digits that the value starts with.
	prefix []byte
	// starts holds each byte that a match can begin with.
	starts [256]bool
}

func needsQuoting(value string) bool {
	return slices.ContainsFunc([]byte(value), func(b byte) bool { return !isPlain(b) })
}

func newQuoted(value string) *quoted {
	q := &quoted{value: value, characters: map[rune][]string{}}
	for _, r := range value {
		if r >= utf8.RuneSelf && q.characters[r] == nil {
			q.characters[r] = characterSpellings(r)
		}
	}
	for i := 0; i < len(value) && isPlain(value[i]); i++ {
		q.prefix = append(q.prefix, value[i])
	}
	first, _ := utf8.DecodeRuneInString(value)
	for _, spelling := range slices.Concat(spellingsOfByte()[value[0]], q.characters[first]) {
		q.starts[spelling[0]] = true
	}
	return q
}

// search returns where the value occurs in text, and from where on the end of text could be its start.
func (q *quoted) search(text []byte) (spans []span, undecided int) {
	undecided = len(text)
	attempt := quotedMatch{quoted: q, text: text}
	for start := q.nextStart(text, 0); start < len(text); start = q.nextStart(text, start+1) {
		end, cutOff := attempt.from(start)
		if end > start {
			spans = append(spans, span{start, end})
		}
		if cutOff {
			undecided = min(undecided, start)
		}
	}
	return spans, undecided
}

// nextStart skips what cannot be the start of a match. It returns len(text) if nothing is left.
func (q *quoted) nextStart(text []byte, from int) int {
	if len(q.prefix) > 0 {
		if i := bytes.Index(text[from:], q.prefix); i >= 0 {
			return from + i
		}
		from = max(from, len(text)-len(q.prefix)+1)
	}
	for from < len(text) && !q.starts[text[from]] {
		from++
	}
	return from
}

// quotedMatch follows all readings of a text at once, as one spelling may be the start of another.
type quotedMatch struct {
	*quoted
	text []byte
	// reached holds, for the next few offsets in the value, the offsets in text at which the value goes on.
	reached [utf8.UTFMax + 1][]int
	// furthest is the highest offset in the value that a reading has got to.
	furthest int
	// cutOff is true once a reading has run into the end of text.
	cutOff bool
}

// from returns the end of the longest match at start, or 0. With cutOff, more text could change that.
func (m *quotedMatch) from(start int) (end int, cutOff bool) {
	for i := range m.reached {
		m.reached[i] = m.reached[i][:0]
	}
	m.furthest = 0
	m.cutOff = false
	m.reach(0, start)
	for i := 0; i <= m.furthest; i++ {
		offsets := &m.reached[i%len(m.reached)]
		if i == len(m.value) {
			return slices.Max(*offsets), m.cutOff
		}
		for _, offset := range *offsets {
			m.advance(i, offset)
		}
		*offsets = (*offsets)[:0]
	}
	return 0, m.cutOff
}

func (m *quotedMatch) reach(i, offset int) {
	offsets := &m.reached[i%len(m.reached)]
	if !slices.Contains(*offsets, offset) {
		*offsets = append(*offsets, offset)
	}
	m.furthest = max(m.furthest, i)
}

// advance reads the value's byte or character at i from text at offset, or after some quoting there.
func (m *quotedMatch) advance(i, offset int) {
	if i > 0 && isSpace(m.value[i]) && isSpace(m.value[i-1]) {
		// Splitting into words leaves one space of several.
		m.reach(i+1, offset)
	}
	for at := offset; at <= offset+maxQuoting; at++ {
		found := m.read(i, 1, at, spellingsOfByte()[m.value[i]])
		if r, size := utf8.DecodeRuneInString(m.value[i:]); size > 1 {
			m.read(i, size, at, m.characters[r])
		}
		// The quotes around the value are not a part of it: a report must stay valid JSON or XML.
		isEnd := found && strings.TrimLeft(m.value[i+1:], quoting) == "" && !isPlain(m.value[i])
		if isEnd || at == len(m.text) || !m.mayQuote(i, m.text[at]) {
			return
		}
	}
}

// mayQuote reports whether a byte of text may be skipped before the value's byte at i.
func (m *quotedMatch) mayQuote(i int, b byte) bool {
	switch {
	case i == 0, isPlain(m.value[i]) && isPlain(m.value[i-1]):
		return false
	case b == m.value[0] && b != '\\' && strings.TrimLeft(m.value[:i], quoting) == "":
		// What was taken for the value's first byte was a quote before it.
		return false
	}
	return strings.IndexByte(quoting, b) >= 0
}

// read tries the spellings of the size bytes at i, and reports whether text has one of them at offset.
func (m *quotedMatch) read(i, size, offset int, spellings []string) (found bool) {
	rest := m.text[offset:]
	for _, spelling := range spellings {
		if len(rest) < len(spelling) {
			m.cutOff = m.cutOff || spelling[:len(rest)] == string(rest)
		} else if rest[0] == spelling[0] && string(rest[:len(spelling)]) == spelling {
			m.reach(i+size, offset+len(spelling))
			found = true
		}
	}
	return found
}
