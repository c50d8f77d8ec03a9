package jsonscan

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
)

func (s *Scanner) skip() {
	switch s.Peek() {
	case '{':
		s.Object(func(string) {})
	case '[':
		s.Array(func(int) {})
	case '"':
		s.quoted()
	case 't', 'f', 'n':
		s.False()
	default:
		s.number()
	}
}

func (s *Scanner) null() bool {
	if s.Peek() != 'n' {
		return false
	}
	s.expect("null", "a JSON value")
	return true
}

func (s *Scanner) text() string {
	s.quoted()
	if len(s.scratch) > maxString {
		s.Failf("a string is longer than %d bytes", maxString)
	}
	if s.err != nil {
		return ""
	}
	if bytes.IndexByte(s.scratch, '\\') < 0 {
		return string(s.scratch)
	}
	var text string
	if err := json.Unmarshal([]byte(`"`+string(s.scratch)+`"`), &text); err != nil {
		s.Failf("%w", err)
	}
	return text
}

// quoted checks a string, and leaves its start in scratch, still escaped.
func (s *Scanner) quoted() {
	s.expect(`"`, "a string")
	s.scratch = s.scratch[:0]
	for c := s.next(); c != '"' && s.err == nil; c = s.next() {
		s.keep(c)
		switch {
		case c < ' ':
			s.Failf("a string holds a control character")
		case c == '\\' && s.escape(`"\/bfnrtu`) == 'u':
			for range 4 {
				s.escape("0123456789abcdefABCDEF")
			}
		}
	}
}

func (s *Scanner) escape(allowed string) byte {
	c := s.next()
	s.keep(c)
	if strings.IndexByte(allowed, c) < 0 {
		s.Failf("a string holds a bad escape")
	}
	return c
}

func (s *Scanner) keep(c byte) {
	if len(s.scratch) <= maxString {
		s.scratch = append(s.scratch, c)
	}
}

func (s *Scanner) number() []byte {
	s.scratch = s.scratch[:0]
	for strings.IndexByte("0123456789+-.eE", s.peek()) >= 0 {
		s.keep(s.next())
	}
	if len(s.scratch) > maxString || !json.Valid(s.scratch) {
		s.next() // At the end of the file, that is the better cause.
		s.Failf("expected a number or another JSON value")
	}
	return s.scratch
}

func (s *Scanner) expect(text, what string) {
	for i := range len(text) {
		if s.next() != text[i] {
			s.Failf("expected %s", what)
		}
	}
}

// peek returns 0 at the end, and after an error.
func (s *Scanner) peek() byte {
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

// next reads a byte that has to be there.
func (s *Scanner) next() byte {
	if s.err != nil {
		return 0
	}
	c, err := s.in.ReadByte()
	switch {
	case err == nil:
		s.offset++
	case errors.Is(err, io.EOF):
		s.Failf("it is cut short")
	default:
		s.Failf("%w", err)
	}
	return c
}
