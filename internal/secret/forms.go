package secret

import (
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strings"
)

const (
	// minLineLength is the length of the shortest line of a multi-line value that is masked when it appears alone.
	// A shorter line is punctuation, such as a brace of JSON.
	minLineLength = 4
	// minEncodedLength is the length of the shortest encoded form that is looked for. A shorter one occurs by chance.
	minEncodedLength = 6

	// Base64 encodes a group of three bytes as four characters of six bits.
	base64GroupSize   = 3
	bitsPerBase64Char = 6
)

// encodedForms returns a value that is not blank as hex and as base64.
func encodedForms(value string) []string {
	trimmed := strings.TrimSpace(value)
	forms := []string{hex.EncodeToString([]byte(trimmed))}
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		forms = append(forms, encoding.EncodeToString([]byte(value)))
		// This is what `echo "$VALUE" | base64` prints.
		forms = append(forms, encoding.EncodeToString([]byte(value+"\n")))
		for offset := range base64GroupSize {
			forms = append(forms, embeddedBase64(encoding, trimmed, offset))
		}
	}
	return slices.DeleteFunc(forms, func(form string) bool { return len(form) < minEncodedLength })
}

// embeddedBase64 returns how a value appears in the base64 of a longer text, in which it comes after offset other
// bytes, as a password comes after "user:". It leaves out the characters that also depend on the value's neighbours.
func embeddedBase64(encoding *base64.Encoding, value string, offset int) string {
	text := encoding.EncodeToString(append(make([]byte, offset), value...))
	startBit := offset * 8
	endBit := (offset + len(value)) * 8
	// The start is rounded up to a whole character, and the end down.
	start := (startBit + bitsPerBase64Char - 1) / bitsPerBase64Char
	end := endBit / bitsPerBase64Char
	return text[start:max(start, end)]
}

// lineForms returns the lines of a value. A program may print each line of a multi-line value with an indent or a
// prefix, so that the value as a whole never appears.
func lineForms(value string) []string {
	var forms []string
	for line := range strings.Lines(value) {
		line = strings.TrimSpace(line)
		if len(line) >= minLineLength {
			forms = append(forms, line)
		}
	}
	return forms
}
