package secret

import (
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strings"
)

const (
	// minLine is the shortest line of a multi-line value that is masked when it
	// appears alone. Shorter ones are punctuation, such as the braces of JSON.
	minLine = 4
	// minEncoded is the shortest encoded form. Shorter ones occur by chance.
	minEncoded = 6
)

// encodedForms returns a value as hex and as base64.
func encodedForms(value string) []string {
	trimmed := strings.TrimSpace(value)
	if trimmed == "" {
		return nil
	}
	encoded := []string{hex.EncodeToString([]byte(trimmed))}
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		encoded = append(encoded, encoding.EncodeToString([]byte(value)), encoding.EncodeToString([]byte(value+"\n")))
		for offset := range 3 {
			encoded = append(encoded, base64Core(encoding, trimmed, offset))
		}
	}
	return slices.DeleteFunc(encoded, func(form string) bool { return len(form) < minEncoded })
}

// base64Core returns the characters that a value alone determines when it
// follows offset other bytes, as a password follows "user:".
func base64Core(encoding *base64.Encoding, value string, offset int) string {
	const bitsPerChar = 6
	text := encoding.EncodeToString(append(make([]byte, offset), value...))
	start := (offset*8 + bitsPerChar - 1) / bitsPerChar
	end := (offset + len(value)) * 8 / bitsPerChar
	return text[start:max(start, end)]
}

// lineForms returns the lines of a multi-line value, which a program may
// print with an indent or a prefix.
func lineForms(value string) []string {
	var forms []string
	for line := range strings.Lines(value) {
		line = strings.TrimSpace(line)
		if len(line) >= minLine {
			forms = append(forms, line)
		}
	}
	return forms
}
