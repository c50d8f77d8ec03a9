// Package jsonscan walks a JSON document in bounded memory.
//
// encoding/json holds even a skipped string whole, and lets a repeated key
// overwrite the first, so that two readers of one file can disagree.
package jsonscan

import (
	"bufio"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"strconv"
)

// A document beyond any of these is refused.
const (
	maxDepth  = 256
	maxString = 4096    // Bytes of a key, or of a value that is read and not skipped.
	maxKeys   = 200_000 // In all the objects that are open at once.
)

// Scanner reads one document. Each method that reads a value takes null for
// an absent one. The first error sticks: every later call finds nothing, and
// Close returns it.
type Scanner struct {
	in     *bufio.Reader
	line   int
	offset int64
	err    error

	depth   int
	seed    maphash.Seed
	keys    []key // Those of the open objects, outermost first.
	seen    map[key]struct{}
	scratch []byte
}

type key struct {
	depth int
	hash  uint64
}

// New returns a scanner of UTF-8 text.
func New(r io.Reader) *Scanner {
	return &Scanner{in: bufio.NewReader(r), line: 1, seed: maphash.MakeSeed(), seen: map[key]struct{}{}}
}

// Object calls visit at each member's value, which is skipped unless visit
// reads it. It reports whether there was an object.
func (s *Scanner) Object(visit func(key string)) bool {
	outer := len(s.keys)
	found := s.sequence('{', '}', "an object", func() {
		name := s.key()
		s.offer(func() { visit(name) })
	})
	for _, k := range s.keys[outer:] {
		delete(s.seen, k)
	}
	s.keys = s.keys[:outer]
	return found
}

// Member is Object for a caller that wants one key.
func (s *Scanner) Member(name string, visit func()) {
	s.Object(func(key string) {
		if key == name {
			visit()
		}
	})
}

// Array is like Object.
func (s *Scanner) Array(visit func(index int)) bool {
	index := 0
	return s.sequence('[', ']', "an array", func() {
		s.offer(func() { visit(index) })
		index++
	})
}

// Text reads a string.
func (s *Scanner) Text() string {
	if s.null() {
		return ""
	}
	return s.text()
}

// Index reads a position in an array. An absent one is -1.
func (s *Scanner) Index() int {
	if s.null() {
		return -1
	}
	n, err := strconv.ParseInt(string(s.number()), 10, 32)
	if err != nil || n < -1 {
		s.Failf("%.24s is not an index", s.scratch)
		return -1
	}
	return int(n)
}

// False reads a boolean, and reports whether it is false rather than true or absent.
func (s *Scanner) False() bool {
	switch s.Peek() {
	case 'f':
		s.expect("false", "true or false")
		return true
	case 'n':
		s.null()
	default:
		s.expect("true", "true or false")
	}
	return false
}

// Peek returns the first byte of the next value, or 0.
func (s *Scanner) Peek() byte {
	for {
		c := s.peek()
		if c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
		if s.next() == '\n' {
			s.line++
		}
	}
}

// Failf ends the scan with an error at the current place, unless it has one.
func (s *Scanner) Failf(format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf("line %d, byte %d: %w", s.line, s.offset, fmt.Errorf(format, args...))
	}
}

// Close checks that nothing follows the value read, and returns the first error.
func (s *Scanner) Close() error {
	s.Peek()
	if _, err := s.in.Peek(1); !errors.Is(err, io.EOF) {
		s.Failf("more follows the JSON document")
	}
	return s.err
}

// offer lets read have the next value, and skips it if read does not.
func (s *Scanner) offer(read func()) {
	s.Peek()
	start := s.offset
	read()
	if s.offset == start {
		s.skip()
	}
}

func (s *Scanner) sequence(open, end byte, what string, item func()) bool {
	if s.null() {
		return false
	}
	s.expect(string(open), what)
	s.depth++
	if s.depth > maxDepth {
		s.Failf("values nest more than %d deep", maxDepth)
	}
	for more := s.Peek() != end; more && s.err == nil; more = s.Peek() == ',' && s.next() == ',' {
		item()
	}
	s.expect(string(end), "a comma or a closing bracket")
	s.depth--
	return s.err == nil
}

func (s *Scanner) key() string {
	s.Peek()
	name := s.text()
	k := key{s.depth, maphash.String(s.seed, name)}
	if _, repeated := s.seen[k]; repeated {
		s.Failf("the key %.40q is repeated", name)
	}
	s.seen[k] = struct{}{}
	s.keys = append(s.keys, k)
	if len(s.keys) > maxKeys {
		s.Failf("an object has more than %d keys", maxKeys)
	}
	s.Peek()
	s.expect(":", "a colon")
	return name
}
