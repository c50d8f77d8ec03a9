package logs

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

const (
	maxQueryBytes = 200
	// One request returns up to maxMatches. It stops reading at the first line end after maxSearchBytes.
	maxMatches     = 200
	maxSearchBytes = 256 << 20

	// chunkOverlap is how much of a chunk is searched again with the next, as a match may lie across the two.
	// It leaves room for colour codes within the match.
	chunkOverlap = 16 * maxQueryBytes
	// excerptMargin is the number of characters that are shown on each side of a match.
	excerptMargin = 80
)

// search is one request's search through the parts of a log.
type search struct {
	// query is in lower case.
	query     []byte
	bytesLeft int64

	matches []api.Match
	// next is where the search has stopped at one of its limits, or nil.
	next *api.LogPlace
}

func newSearch(query string) *search {
	return &search{query: bytes.ToLower([]byte(query)), bytesLeft: maxSearchBytes, matches: []api.Match{}}
}

// scan searches a part from a place on, to its end or to one of the search's limits.
func (s *search) scan(reader *partReader, place api.LogPlace) error {
	lineCount := reader.lineCount()
	if err := reader.seek(min(place.After, lineCount) + 1); err != nil {
		return err
	}
	for place.After < lineCount {
		if len(s.matches) == maxMatches || s.bytesLeft <= 0 {
			s.next = &place
			return nil
		}
		excerpt, isMatch, err := s.scanLine(reader)
		if err != nil {
			return err
		}
		place.After++
		if isMatch {
			s.matches = append(s.matches, api.Match{Part: place.Part, Number: place.After, Text: excerpt})
		}
	}
	return nil
}

// scanLine reads a line to its end, and returns the text around the line's first match.
func (s *search) scanLine(reader *partReader) (excerpt string, isMatch bool, err error) {
	var overlap []byte
	for {
		chunk, endsLine, err := reader.readChunk()
		if err != nil {
			return "", false, err
		}
		s.bytesLeft -= int64(len(chunk))

		if !isMatch {
			if len(overlap) > 0 {
				chunk = append(overlap, chunk...)
			}
			excerpt, isMatch = findExcerpt(chunk, s.query)
		}
		if endsLine {
			return excerpt, isMatch, nil
		}
		if !isMatch {
			overlap = bytes.Clone(chunk[len(chunk)-chunkOverlap:])
		}
	}
}

// findExcerpt returns the text around the first match of a query in lower case, without escape sequences.
func findExcerpt(line, query []byte) (string, bool) {
	if bytes.IndexByte(line, ansi.ESC) >= 0 {
		line = []byte(ansi.Strip(string(line)))
	}
	before, _, found := bytes.Cut(bytes.ToLower(line), query)
	if !found {
		return "", false
	}

	// A change of case may change the number of bytes, but not the number of characters.
	characters := bytes.Runes(line)
	matchStart := utf8.RuneCount(before)
	matchEnd := matchStart + utf8.RuneCount(query)
	excerpt := characters[max(0, matchStart-excerptMargin):min(len(characters), matchEnd+excerptMargin)]
	return strings.TrimRight(string(excerpt), "\r\n"), true
}
