package secret

import (
	"bytes"
	"slices"
)

// minWrapWidth is the shortest length at which base64 tools wrap their lines.
const minWrapWidth = 60

// unwrappedText is a text without the line breaks that a base64 tool has put into it.
type unwrappedText struct {
	text []byte
	// breaks holds, for each byte that was removed, the offset in text before which the byte stood. It is sorted.
	breaks []int
}

// unwrapBase64 removes each line break that follows at least minWrapWidth characters of base64. The text comes
// directly after base64Before such characters.
func unwrapBase64(text []byte, base64Before int) unwrappedText {
	var unwrapped unwrappedText
	for line := range bytes.Lines(text) {
		kept := bytes.TrimSuffix(line, []byte("\n"))
		kept = bytes.TrimSuffix(kept, []byte("\r"))
		if trailingBase64(kept, base64Before) < minWrapWidth {
			kept = line
		}

		unwrapped.text = append(unwrapped.text, kept...)
		for range len(line) - len(kept) {
			unwrapped.breaks = append(unwrapped.breaks, len(unwrapped.text))
		}
		base64Before = 0
	}
	return unwrapped
}

// toOriginal turns the offsets of a search in the unwrapped text into offsets in the original text.
func (u unwrappedText) toOriginal(result searchResult) searchResult {
	for i, match := range result.matches {
		// The end goes by the match's last byte, so that the match does not take in a line break that follows it.
		result.matches[i] = span{start: u.originalOffset(match.start), end: u.originalOffset(match.end-1) + 1}
	}
	result.undecided = u.originalOffset(result.undecided)
	return result
}

func (u unwrappedText) originalOffset(offset int) int {
	removedBefore, _ := slices.BinarySearch(u.breaks, offset+1)
	return offset + removedBefore
}

// trailingBase64 counts the base64 characters with which a text ends, up to minWrapWidth. If the whole text is base64,
// the base64Before characters that came directly before it count too.
func trailingBase64(text []byte, base64Before int) int {
	for count := range min(len(text), minWrapWidth) {
		if !isBase64(text[len(text)-1-count]) {
			return count
		}
	}
	return min(len(text)+base64Before, minWrapWidth)
}

// isBase64 reports whether a byte is in the standard alphabet of base64, or in the one for URLs.
func isBase64(char byte) bool {
	return isAlphanumeric(char) || char == '+' || char == '/' || char == '-' || char == '_'
}
