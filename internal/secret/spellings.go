package secret

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// A spelling is one way in which a program prints a byte or a character, such as \t, %09 or ^I for a tab.

// namedEscapes holds the spellings that cannot be derived from a character's number.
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

// isAlphanumeric reports whether a byte is an ASCII letter or digit. Every program prints such a byte as it is.
func isAlphanumeric(char byte) bool {
	return char >= '0' && char <= '9' || char >= 'a' && char <= 'z' || char >= 'A' && char <= 'Z'
}

func isControl(char byte) bool { return char < ' ' || char == 0x7f }

func isSpace(char byte) bool { return strings.IndexByte(" \t\n\v\f\r", char) >= 0 }

// spellingsOfByte returns a table of byteSpellings for every byte, without repetitions. It is built at its first use.
var spellingsOfByte = sync.OnceValue(func() *[256][]string {
	var table [256][]string
	for char := range table {
		table[char] = sortedSet(byteSpellings(byte(char)))
	}
	return &table
})

// byteSpellings returns the spellings of one byte, which may be a part of a character.
func byteSpellings(char byte) []string {
	raw := string([]byte{char})
	if isAlphanumeric(char) {
		return []string{raw}
	}

	spellings := slices.Concat([]string{raw, `\` + raw}, namedEscapes[char])
	spellings = append(spellings, fmt.Sprintf(`\%03o`, char), fmt.Sprintf(`\%o`, char))
	spellings = append(spellings, hexSpellings(rune(char), `\x%02x`, `\X%02x`, `\x[%02x]`, "%%%02x")...)
	if isSpace(char) {
		// A shell that splits the value into words joins them with a space.
		spellings = append(spellings, " ")
	}
	if isControl(char) || char >= utf8.RuneSelf {
		spellings = append(spellings, "?", string(utf8.RuneError))
		spellings = append(spellings, caretSpellings(char)...)
	}
	if char < utf8.RuneSelf {
		return append(spellings, characterSpellings(rune(char))...)
	}

	// In the C locale, a program may take the byte for Latin-1. Python keeps it as a lone surrogate.
	spellings = append(spellings, string(rune(char)))
	spellings = append(spellings, hexSpellings(rune(char), `\u%04x`, `\udc%02x`)...)
	// A byte that is not valid UTF-8 becomes the replacement character, which is then escaped.
	return append(spellings, `\ufffd`, `\uFFFD`, "%EF%BF%BD")
}

// caretSpellings returns a byte as `cat -v`, zsh and fish show it.
func caretSpellings(char byte) []string {
	// The high bit is shown as a prefix such as M-, and a control character as the letter that Ctrl is pressed with.
	const (
		highBit = 0x80
		ctrlBit = 0x40
	)
	low := char &^ highBit
	cat := string(rune(low))
	zsh := string(rune(low))
	if isControl(low) {
		letter := string(rune(low ^ ctrlBit))
		cat = "^" + letter
		zsh = `\C-` + letter
	}
	if char < utf8.RuneSelf {
		return []string{cat, zsh, `\c` + strings.ToLower(cat[1:])}
	}

	// After its prefix, zsh still has names for a tab and a newline, and escapes a quote.
	spellings := []string{"M-" + cat, `\M-` + cat, `\M-` + zsh, `\M-\` + zsh}
	for _, name := range namedEscapes[low] {
		spellings = append(spellings, `\M-`+name)
	}
	return spellings
}

// characterSpellings returns the spellings that programs derive from a character's number in Unicode.
func characterSpellings(char rune) []string {
	spellings := hexSpellings(char, `\u%04x`, `\U%08x`, `\u{%x}`, `\u{%04x}`, `\u[%x]`, `\x{%x}`, "&#x%x;", "<U+%04x>")
	spellings = append(spellings, fmt.Sprintf("&#%d;", char))
	if char < utf8.RuneSelf {
		return spellings
	}

	spellings = append(spellings, "?")
	if char <= unicode.MaxLatin1 {
		spellings = append(spellings, string([]byte{byte(char)}), fmt.Sprintf(`\%03o`, char))
		spellings = append(spellings, hexSpellings(char, `\x%02x`, "%%%02x")...)
		spellings = append(spellings, caretSpellings(byte(char))...)
	}

	// JSON writes a character beyond 16 bits as a pair of surrogates. A second escaping doubles the backslashes.
	high, low := utf16.EncodeRune(char)
	if high != utf8.RuneError {
		for _, format := range []string{`\u%04x\u%04x`, `\u%04X\u%04X`, `\u%04x\\u%04x`, `\u%04X\\u%04X`} {
			spellings = append(spellings, fmt.Sprintf(format, high, low))
		}
	}
	return spellings
}

// hexSpellings formats a number with each format, in small and in capital hex digits.
func hexSpellings(number rune, formats ...string) []string {
	capitals := strings.NewReplacer("%x", "%X", "2x", "2X", "4x", "4X", "8x", "8X")
	var spellings []string
	for _, format := range formats {
		spellings = append(spellings, fmt.Sprintf(format, number))
		spellings = append(spellings, fmt.Sprintf(capitals.Replace(format), number))
	}
	return spellings
}
