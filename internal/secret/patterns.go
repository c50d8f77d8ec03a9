// Package secret reads secret values, and keeps them out of what is shown or stored.
//
// A program may print a value as it is, as hex or base64 (forms.go), or with any of its characters escaped (quoted.go,
// spellings.go). Patterns holds all of that for some values, and a Writer replaces it in a stream.
package secret

import (
	"io"
	"slices"
	"strings"
)

// MinLengthInFiles is the length of the shortest value that is looked for in a file.
const MinLengthInFiles = 8

// Patterns holds all the forms in which some secret values may appear. It is safe for concurrent use.
type Patterns struct {
	// literals are looked for byte by byte, also across the line breaks of wrapped base64.
	literals [][]byte
	// quoted are the values that a program may print with escapes. Each is among the literals too.
	quoted []*quotedPattern
}

// ForLogs returns the patterns to hide in logs: every form of every value, and each line of a value that has several.
func ForLogs(values []string) *Patterns {
	var lines []string
	for _, value := range values {
		lines = append(lines, lineForms(value)...)
	}
	return newPatterns(values, lines)
}

// ForFiles returns the patterns that prove a leak in a file that cannot be altered, such as an artifact. It leaves out
// short values and single lines, which a file may hold by chance.
func ForFiles(values []string) *Patterns {
	return newPatterns(slices.DeleteFunc(slices.Clone(values), IsShort), nil)
}

// ForCacheMounts returns the patterns that a cache mount must not keep. They are the patterns for a file, and the
// short values too, because a match by chance costs only a colder cache.
func ForCacheMounts(values []string) *Patterns {
	patterns := ForFiles(values)
	for _, value := range values {
		trimmed := strings.TrimSpace(value)
		if trimmed != "" && IsShort(value) {
			patterns.literals = append(patterns.literals, []byte(trimmed))
		}
	}
	return patterns
}

// IsShort reports whether a value is so short that a file may hold it by chance.
func IsShort(value string) bool {
	return len(strings.TrimSpace(value)) < MinLengthInFiles
}

// newPatterns returns the patterns of the values and of the lines. Only the values are looked for in encoded forms too.
func newPatterns(values, lines []string) *Patterns {
	texts := slices.Clone(lines)
	var encoded []string
	for _, value := range values {
		trimmed := strings.TrimSpace(value)
		if trimmed != "" {
			texts = append(texts, trimmed)
			encoded = append(encoded, encodedForms(value)...)
		}
	}

	patterns := &Patterns{}
	for _, literal := range sortedSet(slices.Concat(texts, encoded)) {
		patterns.literals = append(patterns.literals, []byte(literal))
	}
	for _, text := range sortedSet(texts) {
		if mayBeEscaped(text) {
			patterns.quoted = append(patterns.quoted, newQuotedPattern(text))
		}
	}
	return patterns
}

// sortedSet sorts a list in place, and drops its repetitions.
func sortedSet(list []string) []string {
	slices.Sort(list)
	return slices.Compact(list)
}

// Mask returns text with each match of the patterns replaced.
func (p *Patterns) Mask(text string) string {
	var masked strings.Builder
	writer := p.Writer(&masked)
	_, _ = io.WriteString(writer, text)
	_ = writer.Close()
	return masked.String()
}
