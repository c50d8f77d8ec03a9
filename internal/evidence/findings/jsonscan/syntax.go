package jsonscan

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
)

// skipValue reads any value, and checks its syntax.
func (s *Scanner) skipValue() {
	switch s.Peek() {
	case '{':
		s.Object(func(string) {})
	case '[':
		s.Array(func(int) {})
	case '"':
		s.scanString()
	case 't', 'f', 'n':
		s.IsFalse()
	default:
		s.scanNumber()
	}
}

// acceptNull reads null if it comes next, and reports whether it did.
func (s *Scanner) acceptNull() bool {
	if s.Peek() != 'n' {
		return false
	}
	s.expect("null", "a JSON value")
	return true
}

// readString reads a string, and returns it with its escapes decoded.
func (s *Scanner) readString() string {
	s.scanString()
	if len(s.token) > maxString {
		s.Failf("a string is longer than %d bytes", maxString)
	}
	if s.err != nil {
		return ""
	}
	if bytes.IndexByte(s.token, '\\') < 0 {
		return string(s.token)
	}
	var text string
	if err := json.Unmarshal([]byte(`"`+string(s.token)+`"`), &text); err != nil {
		s.Failf("%w", err)
	}
	return text
}

// scanString reads and checks a string. It leaves the start of the string in token, with its escapes not decoded.
func (s *Scanner) scanString() {
	s.expect(`"`, "a string")
	s.token = s.token[:0]
	for {
		char := s.readByte()
		if char == '"' || s.err != nil {
			return
		}
		s.appendToToken(char)
		switch {
		case char < ' ':
			s.Failf("a string holds a control character")
		case char == '\\':
			s.scanEscape()
		}
	}
}

// scanEscape reads and checks what follows a backslash.
func (s *Scanner) scanEscape() {
	if s.scanEscapeByte(`"\/bfnrtu`) != 'u' {
		return
	}
	for range 4 {
		s.scanEscapeByte("0123456789abcdefABCDEF")
	}
}

// scanEscapeByte reads one byte of an escape, which must be among the allowed bytes.
func (s *Scanner) scanEscapeByte(allowed string) byte {
	char := s.readByte()
	s.appendToToken(char)
	if strings.IndexByte(allowed, char) < 0 {
		s.Failf("a string holds a bad escape")
	}
	return char
}

// appendToToken keeps up to one byte more than maxString, so that a token that is too long can be told.
func (s *Scanner) appendToToken(char byte) {
	if len(s.token) <= maxString {
		s.token = append(s.token, char)
	}
}

// scanNumber reads and checks a number, and leaves it in token.
func (s *Scanner) scanNumber() {
	s.token = s.token[:0]
	for strings.IndexByte("0123456789+-.eE", s.peekByte()) >= 0 {
		s.appendToToken(s.readByte())
	}
	if len(s.token) > maxString || !json.Valid(s.token) {
		// At the end of the file, this read fails first, and with the better message.
		s.readByte()
		s.Failf("expected a number or another JSON value")
	}
}

// expect reads a literal text, and otherwise fails with the given description of it.
func (s *Scanner) expect(text, description string) {
	for i := range len(text) {
		if s.readByte() != text[i] {
			s.Failf("expected %s", description)
		}
	}
}

// peekByte returns the next byte without reading it. It returns 0 at the end, and after an error.
func (s *Scanner) peekByte() byte {
	if s.err != nil {
		return 0
	}
	ahead, err := s.in.Peek(1)
	if err == nil {
		return ahead[0]
	}
	if !errors.Is(err, io.EOF) {
		s.Failf("%w", err)
	}
	return 0
}

// readByte reads the next byte. At the end of the text, it fails the scan.
func (s *Scanner) readByte() byte {
	if s.err != nil {
		return 0
	}
	char, err := s.in.ReadByte()
	switch {
	case err == nil:
		s.offset++
	case errors.Is(err, io.EOF):
		s.Failf("it is cut short")
	default:
		s.Failf("%w", err)
	}
	return char
}
