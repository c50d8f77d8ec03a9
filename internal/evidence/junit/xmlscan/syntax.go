package xmlscan

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"
)

// advance reads past the next tag, and reports whether it is a start tag.
func (s *Scanner) advance() bool {
	if s.selfClosed {
		s.selfClosed, s.open = false, s.open[:len(s.open)-1]
		return false
	}
	for s.err == nil {
		s.text = s.value(s.text, MaxValue, '<')
		switch {
		case s.accept("/"):
			s.endTag()
			return false
		case s.accept("![CDATA["):
			s.until("]]>", &s.text)
		case !s.aside():
			s.startTag()
			return s.err == nil
		}
	}
	return false
}

// aside skips a comment or a processing instruction, if one follows the "<".
func (s *Scanner) aside() bool {
	switch {
	case s.accept("!--"):
		s.until("-->", nil)
	case s.accept("?"):
		s.until("?>", nil)
	default:
		return false
	}
	return true
}

func (s *Scanner) startTag() {
	s.open = append(s.open, string(s.word()))
	if len(s.open) > maxDepth {
		s.Failf("elements nest more than %d deep", maxDepth)
	}
	s.readAttributes()
	s.selfClosed = s.accept("/")
	s.expect(">")
}

func (s *Scanner) endTag() {
	name := s.word()
	want := s.open[len(s.open)-1]
	s.spaces()
	s.expect(">")
	if string(name) != want {
		s.Failf("<%.40s> is closed by </%.40s>", want, name)
	}
	s.open = s.open[:len(s.open)-1]
}

func (s *Scanner) readAttributes() {
	s.attributes = s.attributes[:0]
	s.values = s.values[:0]
	for s.spaces(); startsName(s.peek()); s.spaces() {
		start := len(s.values)
		s.values = append(s.values, s.word()...)
		middle := len(s.values)
		s.spaces()
		s.expect("=")
		s.spaces()
		quote := s.next()
		if quote != '"' && quote != '\'' {
			s.Failf("an attribute's value has no quotes")
		}
		s.values = s.value(s.values, middle+MaxValue, quote)
		added := attribute{s.values[start:middle], s.values[middle:]}
		for _, a := range s.attributes {
			if bytes.Equal(a.name, added.name) {
				s.Failf("the attribute %.40q is repeated", a.name)
			}
		}
		s.attributes = append(s.attributes, added)
		if len(s.attributes) > maxAttributes {
			s.Failf("an element has more than %d attributes", maxAttributes)
		}
	}
}

// value reads past end, and appends what precedes it until kept has limit bytes.
func (s *Scanner) value(kept []byte, limit int, end byte) []byte {
	for c := s.next(); c != end && s.err == nil; c = s.next() {
		switch {
		case c == '<':
			s.Failf(`an attribute's value holds "<"`)
		case c == '&':
			if r := s.reference(); len(kept) < limit {
				kept = utf8.AppendRune(kept, r)
			}
		case len(kept) < limit:
			kept = append(kept, c)
		}
	}
	return kept
}

var entities = map[string]rune{"lt": '<', "gt": '>', "amp": '&', "apos": '\'', "quot": '"'}

// reference reads what follows an "&".
func (s *Scanner) reference() rune {
	s.scratch = s.scratch[:0]
	for c := s.peek(); (c == '#' || inName(c)) && len(s.scratch) < maxName; c = s.peek() {
		s.scratch = append(s.scratch, s.next())
	}
	r, known := entities[string(s.scratch)]
	if digits, isNumber := bytes.CutPrefix(s.scratch, []byte("#")); isNumber {
		base := 10
		if hex, isHex := bytes.CutPrefix(digits, []byte("x")); isHex {
			digits = hex
			base = 16
		}
		n, err := strconv.ParseUint(string(digits), base, 21)
		r = rune(n)
		known = err == nil
	}
	if s.next() != ';' || !known {
		s.Failf(`an "&" starts no known entity`)
	}
	return r
}

// until reads past end, and adds to kept, if there is one.
func (s *Scanner) until(end string, kept *[]byte) {
	for c := s.next(); s.err == nil && (c != end[0] || !s.accept(end[1:])); c = s.next() {
		if kept != nil && len(*kept) < MaxValue {
			*kept = append(*kept, c)
		}
	}
}

// word reads a name, which is valid until the next one is read.
func (s *Scanner) word() []byte {
	s.scratch = s.scratch[:0]
	if !startsName(s.peek()) {
		s.next()
		s.Failf("a tag has no name")
	}
	for inName(s.peek()) {
		s.scratch = append(s.scratch, s.next())
		if len(s.scratch) > maxName {
			s.Failf("a name is longer than %d bytes", maxName)
		}
	}
	return s.scratch
}

func startsName(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || c == '_' || c == ':' || c >= utf8.RuneSelf
}

func inName(c byte) bool {
	return startsName(c) || '0' <= c && c <= '9' || c == '-' || c == '.'
}

func (s *Scanner) spaces() {
	for strings.IndexByte(" \t\r\n", s.peek()) >= 0 {
		s.next()
	}
}

func (s *Scanner) expect(text string) {
	for i := range len(text) {
		if s.next() != text[i] {
			s.Failf("a tag lacks its %q", text)
		}
	}
}

// accept reads text, which has no line break, if it comes next.
func (s *Scanner) accept(text string) bool {
	if string(s.ahead(len(text))) != text {
		return false
	}
	_, err := s.in.Discard(len(text))
	return err == nil
}

// peek returns 0 at the end, and after an error.
func (s *Scanner) peek() byte {
	if ahead := s.ahead(1); len(ahead) > 0 {
		return ahead[0]
	}
	return 0
}

func (s *Scanner) ahead(n int) []byte {
	if s.err != nil {
		return nil
	}
	ahead, err := s.in.Peek(n)
	if err != nil && !errors.Is(err, io.EOF) {
		s.Failf("%w", err)
	}
	return ahead
}

// next reads a byte that has to be there.
func (s *Scanner) next() byte {
	if s.err != nil {
		return 0
	}
	c, err := s.in.ReadByte()
	switch {
	case err == nil:
		if c == '\n' {
			s.line++
		}
	case !errors.Is(err, io.EOF):
		s.Failf("%w", err)
	case len(s.open) > 0:
		s.Failf("it is cut short inside <%.40s>", s.open[len(s.open)-1])
	default:
		s.Failf("it is cut short")
	}
	return c
}
