package secret

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// quotingChars holds the characters that a program may put between two characters of a value. With them a shell
	// closes one kind of quotes and opens another, as in 'a'$'\t''b', and text is escaped a second time.
	quotingChars = `'"$\`
	// maxQuotingChars is how many of them may stand in a row.
	maxQuotingChars = 7
)

// quotedPattern finds a value that has characters other than letters and digits, however the value is quoted.
//
// Programs and locales differ in which characters they escape and how, so a list of whole forms would miss some. Here
// each character of the value may have any of its spellings, whatever spellings the others have.
type quotedPattern struct {
	value string
	// wideSpellings holds characterSpellings for each of the value's characters beyond ASCII.
	wideSpellings map[rune][]string
	// prefix is the letters and digits with which the value starts. They have no other spelling.
	prefix []byte
	// canStart is true for each byte with which a match can start.
	canStart [256]bool
}

// mayBeEscaped reports whether a value has a byte that some program prints in another way.
func mayBeEscaped(value string) bool {
	return slices.ContainsFunc([]byte(value), func(char byte) bool { return !isAlphanumeric(char) })
}

func newQuotedPattern(value string) *quotedPattern {
	pattern := &quotedPattern{value: value, wideSpellings: map[rune][]string{}}
	for _, char := range value {
		if char >= utf8.RuneSelf && pattern.wideSpellings[char] == nil {
			pattern.wideSpellings[char] = characterSpellings(char)
		}
	}
	for _, char := range []byte(value) {
		if !isAlphanumeric(char) {
			break
		}
		pattern.prefix = append(pattern.prefix, char)
	}

	first, _ := utf8.DecodeRuneInString(value)
	for _, spelling := range slices.Concat(spellingsOfByte()[value[0]], pattern.wideSpellings[first]) {
		pattern.canStart[spelling[0]] = true
	}
	return pattern
}

// search finds the value in text.
func (p *quotedPattern) search(text []byte) searchResult {
	result := searchResult{undecided: len(text)}
	matcher := quotedMatcher{quotedPattern: p, text: text}
	start := p.nextStart(text, 0)
	for start < len(text) {
		end, cutOff := matcher.matchAt(start)
		if end > start {
			result.matches = append(result.matches, span{start: start, end: end})
		}
		if cutOff {
			result.undecided = min(result.undecided, start)
		}
		start = p.nextStart(text, start+1)
	}
	return result
}

// nextStart returns the first offset from the given one on at which a match may start, or else len(text).
func (p *quotedPattern) nextStart(text []byte, from int) int {
	if len(p.prefix) > 0 {
		index := bytes.Index(text[from:], p.prefix)
		if index >= 0 {
			return from + index
		}
		// All that is left is a match whose prefix is cut off by the end of the text.
		from = max(from, len(text)-len(p.prefix)+1)
	}
	for from < len(text) && !p.canStart[text[from]] {
		from++
	}
	return from
}

// quotedMatcher matches a quotedPattern in one text.
//
// One spelling may be the start of another, so there may be several ways to read the text as the value. The matcher
// follows them all at once, without backtracking. A state is a pair of offsets: the value up to valueOffset has been
// found in the text up to textOffset.
type quotedMatcher struct {
	*quotedPattern
	text []byte
	// states holds the textOffset of each state, by its valueOffset. One step goes at most utf8.UTFMax bytes ahead in
	// the value, so a ring of lists is enough. See statesAt.
	states [utf8.UTFMax + 1][]int
	// furthest is the highest valueOffset of any state.
	furthest int
	// cutOff is true once a spelling has run into the end of the text.
	cutOff bool
}

// matchAt returns the end of the longest match at start, or 0 if there is none. If cutOff is true, more text could
// change the result.
func (m *quotedMatcher) matchAt(start int) (end int, cutOff bool) {
	for i := range m.states {
		m.states[i] = m.states[i][:0]
	}
	m.furthest = 0
	m.cutOff = false
	m.addState(0, start)

	for valueOffset := 0; valueOffset <= m.furthest; valueOffset++ {
		textOffsets := m.statesAt(valueOffset)
		if valueOffset == len(m.value) {
			return slices.Max(*textOffsets), m.cutOff
		}
		for _, textOffset := range *textOffsets {
			m.advance(valueOffset, textOffset)
		}
		// The ring uses this list again for a later valueOffset.
		*textOffsets = (*textOffsets)[:0]
	}
	return 0, m.cutOff
}

func (m *quotedMatcher) statesAt(valueOffset int) *[]int {
	return &m.states[valueOffset%len(m.states)]
}

func (m *quotedMatcher) addState(valueOffset, textOffset int) {
	textOffsets := m.statesAt(valueOffset)
	if !slices.Contains(*textOffsets, textOffset) {
		*textOffsets = append(*textOffsets, textOffset)
	}
	m.furthest = max(m.furthest, valueOffset)
}

// advance adds the states that follow from one. It looks for the value's next byte or character at textOffset, and also
// behind any quotingChars there.
func (m *quotedMatcher) advance(valueOffset, textOffset int) {
	next := m.value[valueOffset]
	if valueOffset > 0 && isSpace(next) && isSpace(m.value[valueOffset-1]) {
		// A shell that splits the value into words leaves one space of several.
		m.addState(valueOffset+1, textOffset)
	}

	char, charSize := utf8.DecodeRuneInString(m.value[valueOffset:])
	for at := textOffset; at <= textOffset+maxQuotingChars; at++ {
		found := m.trySpellings(spellingsOfByte()[next], at, valueOffset+1)
		if charSize > 1 {
			m.trySpellings(m.wideSpellings[char], at, valueOffset+charSize)
		}

		// Near the value's end, a longer match could take in the closing quote around the value. That quote must not be
		// masked, since a report has to stay valid JSON or XML.
		if found && !isAlphanumeric(next) && isOnlyQuoting(m.value[valueOffset+1:]) {
			return
		}
		if at == len(m.text) || !m.maySkip(m.text[at], valueOffset) {
			return
		}
	}
}

// trySpellings adds a state at nextValueOffset for each spelling that the text has at textOffset, and reports whether
// there was any.
func (m *quotedMatcher) trySpellings(spellings []string, textOffset, nextValueOffset int) bool {
	found := false
	rest := m.text[textOffset:]
	for _, spelling := range spellings {
		if len(rest) < len(spelling) {
			if spelling[:len(rest)] == string(rest) {
				m.cutOff = true
			}
			continue
		}
		// Comparing the first byte alone is faster, and rules out most spellings.
		if rest[0] == spelling[0] && string(rest[:len(spelling)]) == spelling {
			m.addState(nextValueOffset, textOffset+len(spelling))
			found = true
		}
	}
	return found
}

// maySkip reports whether a byte of the text may be quoting that stands before the value's byte at valueOffset.
func (m *quotedMatcher) maySkip(char byte, valueOffset int) bool {
	if valueOffset == 0 {
		return false
	}
	// No program puts quoting between two letters or digits.
	if isAlphanumeric(m.value[valueOffset]) && isAlphanumeric(m.value[valueOffset-1]) {
		return false
	}
	// If the value's first byte is a quote and comes again here, the match has begun at the opening quote around the
	// value. That quote must not be masked either.
	if char == m.value[0] && char != '\\' && isOnlyQuoting(m.value[:valueOffset]) {
		return false
	}
	return strings.IndexByte(quotingChars, char) >= 0
}

// isOnlyQuoting reports whether a text is empty or has only quotingChars.
func isOnlyQuoting(text string) bool {
	return strings.TrimLeft(text, quotingChars) == ""
}
