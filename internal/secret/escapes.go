package secret

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// namedEscapes holds the spellings that no rule derives from a character's number.
var namedEscapes = map[byte][]string{
	'\a':   {`\a`},
	'\b':   {`\b`},
	'\t':   {`\t`},
	'\n':   {`\n`, "\r\n", `\r\n`, "$\n"},
	'\v':   {`\v`},
	'\f':   {`\f`},
	'\r':   {`\r`},
	'\x1b': {`\e`, `\E`},
	' ':    {"+"},
	'"':    {"&quot;"},
	'&':    {"&amp;"},
	'\'':   {"&apos;", "&#039;"},
	'<':    {"&lt;"},
	'>':    {"&gt;"},
}

// isPlain reports whether every program prints a byte as it is.
func isPlain(b byte) bool {
	return b >= '0' && b <= '9' || b >= 'a' && b <= 'z' || b >= 'A' && b <= 'Z'
}

func isControl(b byte) bool { return b < ' ' || b == 0x7f }

func isSpace(b byte) bool { return strings.IndexByte(" \t\n\v\f\r", b) >= 0 }

// byteSpellings returns the ways in which programs print one byte, which may be a part of a character.
func byteSpellings(b byte) []string {
	raw := string([]byte{b})
	if isPlain(b) {
		return []string{raw}
	}
	spellings := slices.Concat([]string{raw, `\` + raw}, namedEscapes[b])
	spellings = append(spellings, fmt.Sprintf(`\%03o`, b), fmt.Sprintf(`\%o`, b))
	spellings = append(spellings, hexSpellings(rune(b), `\x%02x`, `\X%02x`, `\x[%02x]`, "%%%02x")...)
	if isSpace(b) {
		// A shell that splits the value into words joins them with a space.
		spellings = append(spellings, " ")
	}
	if isControl(b) || b >= utf8.RuneSelf {
		spellings = append(spellings, "?", string(utf8.RuneError))
		spellings = append(spellings, caretSpellings(b)...)
	}
	if b >= utf8.RuneSelf {
		// In the C locale, a program may take the byte for Latin-1. Python keeps it as a lone surrogate.
		spellings = append(spellings, string(rune(b)))
		spellings = append(spellings, hexSpellings(rune(b), `\u%04x`, `\udc%02x`)...)
		// One that is not valid UTF-8 becomes the replacement character, which is then escaped.
		spellings = append(spellings, `\ufffd`, `\uFFFD`, "%EF%BF%BD")
	} else {
		spellings = append(spellings, characterSpellings(rune(b))...)
	}
	return spellings
}

// caretSpellings returns a byte as `cat -v`, zsh and fish show it.
func caretSpellings(b byte) []string {
	low := b &^ 0x80
	cat := string(rune(low))
	zsh := string(rune(low))
	if isControl(low) {
		letter := string(rune(low ^ 0x40))
		cat = "^" + letter
		zsh = `\C-` + letter
	}
	if b < utf8.RuneSelf {
		return []string{cat, zsh, `\c` + strings.ToLower(cat[1:])}
	}
	// After its prefix, zsh still has names for a tab and a newline, and escapes a quote.
	spellings := []string{"M-" + cat, `\M-` + cat, `\M-` + zsh, `\M-\` + zsh}
	for _, name := range namedEscapes[low] {
		spellings = append(spellings, `\M-`+name)
	}
	return spellings
}

// characterSpellings returns the ways in which programs print a character by its number in Unicode.
func characterSpellings(r rune) []string {
	spellings := hexSpellings(r, `\u%04x`, `\U%08x`, `\u{%x}`, `\u{%04x}`, `\u[%x]`, `\x{%x}`, "&#x%x;", "<U+%04x>")
	spellings = append(spellings, fmt.Sprintf("&#%d;", r))
	if r < utf8.RuneSelf {
		return spellings
	}
	spellings = append(spellings, "?")
	if r <= 0xff {
		spellings = append(spellings, string([]byte{byte(r)}), fmt.Sprintf(`\%03o`, r))
		spellings = append(spellings, hexSpellings(r, `\x%02x`, "%%%02x")...)
		spellings = append(spellings, caretSpellings(byte(r))...)
	}
	if high, low := utf16.EncodeRune(r); high != utf8.RuneError {
		for _, format := range []string{`\u%04x\u%04x`, `\u%04X\u%04X`, `\u%04x\\u%04x`, `\u%04X\\u%04X`} {
			spellings = append(spellings, fmt.Sprintf(format, high, low))
		}
	}
	return spellings
}

// hexSpellings applies each format with small and with capital digits.
func hexSpellings(number rune, formats ...string) []string {
	capitals := strings.NewReplacer("%x", "%X", "2x", "2X", "4x", "4X", "8x", "8X")
	var spellings []string
	for _, format := range formats {
		spellings = append(spellings, fmt.Sprintf(format, number), fmt.Sprintf(capitals.Replace(format), number))
	}
	return spellings
}
