// Package xmlscan walks an XML document in constant memory.
//
// encoding/xml holds each text and attribute whole, and refuses the control
// characters that test tools copy from a program's output. This scanner keeps
// only the start of a value, and takes any character in one.
package xmlscan

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/net/html/charset"
)

const (
	// MaxValue is how many bytes of a text or an attribute are kept.
	MaxValue = 4096

	// A document beyond any of these is refused.
	maxDepth      = 256
	maxAttributes = 256
	maxName       = 256
)

// Scanner reads one document. The first error sticks: every later call finds
// nothing, and Close returns it.
type Scanner struct {
	in   *bufio.Reader
	line int
	err  error
	// recoded keeps repeated declarations from stacking decoders without end.
	recoded bool

	open       []string
	selfClosed bool // The innermost open element has no end tag to wait for.
	attributes []attribute
	values     []byte // Holds the attributes' names and values.
	text       []byte
	scratch    []byte
}

type attribute struct{ name, value []byte }

// New returns a scanner of text whose byte order mark has been dealt with.
func New(r io.Reader) *Scanner {
	return &Scanner{in: bufio.NewReader(r), line: 1}
}

// Root enters the root element and returns its name. Names come without
// their namespace prefix.
func (s *Scanner) Root() string {
	if !s.outside(true) {
		s.Failf("it holds no XML element")
		return ""
	}
	s.startTag()
	return s.name()
}

// Children enters each child of the current element in turn, and then leaves
// that element. What visit does not read of a child is skipped.
func (s *Scanner) Children(visit func(name string)) {
	for depth := len(s.open); s.err == nil && len(s.open) >= depth && depth > 0; {
		if s.advance() && len(s.open) == depth+1 {
			visit(s.name())
		}
	}
}

// Text leaves the current element, and returns the start of the text in it.
func (s *Scanner) Text() string {
	s.text = s.text[:0]
	s.Children(func(string) {})
	return string(s.text)
}

// Attr returns an attribute of the element just entered, or "".
func (s *Scanner) Attr(name string) string {
	for _, a := range s.attributes {
		if string(a.name) == name {
			return string(a.value)
		}
	}
	return ""
}

// Declares reports whether the element just entered declares a namespace that starts so.
func (s *Scanner) Declares(namespace string) bool {
	for _, a := range s.attributes {
		if bytes.HasPrefix(a.name, []byte("xmlns")) && bytes.HasPrefix(a.value, []byte(namespace)) {
			return true
		}
	}
	return false
}

// Failf ends the scan with an error at the current line, unless it has one.
func (s *Scanner) Failf(format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf("line %d: %w", s.line, fmt.Errorf(format, args...))
	}
}

// Err returns the first error so far.
func (s *Scanner) Err() error { return s.err }

// Close checks the rest of the document, and returns the first error.
func (s *Scanner) Close() error {
	for s.err == nil && len(s.open) > 0 {
		s.advance()
	}
	if s.outside(false) {
		s.Failf("more follows the root element")
	}
	return s.err
}

func (s *Scanner) name() string {
	if s.err != nil {
		return ""
	}
	name := s.open[len(s.open)-1]
	return name[strings.IndexByte(name, ':')+1:]
}

// outside skips what may surround the root, and reports whether a tag follows.
func (s *Scanner) outside(beforeRoot bool) bool {
	for s.err == nil {
		s.spaces()
		if _, err := s.in.Peek(1); errors.Is(err, io.EOF) {
			break
		}
		switch {
		case s.next() != '<':
			s.Failf("there is text outside any XML element")
		case s.accept("?xml "):
			if !beforeRoot {
				return true
			}
			s.declaration()
		case beforeRoot && s.accept("!DOCTYPE"):
			s.doctype()
		case !s.aside():
			return true
		}
	}
	return false
}

func (s *Scanner) declaration() {
	s.readAttributes()
	s.expect("?>")
	label := strings.ToLower(s.Attr("encoding"))
	// A byte order mark has turned UTF-16 into UTF-8 already.
	if label == "" || strings.HasPrefix(label, "utf") {
		return
	}
	decoded, err := charset.NewReaderLabel(label, s.in)
	if err != nil || s.recoded {
		s.Failf("the encoding %.40q cannot be read", label)
		return
	}
	s.in = bufio.NewReader(decoded)
	s.recoded = true
}

func (s *Scanner) doctype() {
	for c := s.next(); c != '>' && s.err == nil; c = s.next() {
		switch c {
		case '"', '\'':
			s.until(string(c), nil)
		case '[':
			// .NET's XML writer leaves a pair of brackets with nothing in them.
			s.spaces()
			if s.next() != ']' {
				s.Failf("a DOCTYPE with definitions of its own is not read")
			}
		}
	}
}
