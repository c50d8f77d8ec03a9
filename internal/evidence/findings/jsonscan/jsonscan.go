// Package jsonscan walks a JSON document in bounded memory, and refuses repeated keys.
//
// encoding/json does neither. It holds a whole string in memory even to skip it, and it lets a repeated key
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

// The scanner refuses a document that exceeds any of these limits.
const (
	maxDepth = 256
	// maxString bounds the bytes of a key, and of a value that is read. A skipped string may be of any length.
	maxString = 4096
	// maxKeys bounds the keys of all objects that are open at one time.
	maxKeys = 200_000
)

// Scanner reads one document. Each method that reads a value treats null as an absent value. After the first error,
// all methods read nothing and return empty values, and Close returns that error.
type Scanner struct {
	in     *bufio.Reader
	line   int
	offset int64
	err    error

	// depth is the number of objects and arrays that are open.
	depth int
	seed  maphash.Seed
	// openKeys lists the keys of the open objects, outermost first. seenKeys holds the same keys as a set.
	openKeys []hashedKey
	seenKeys map[hashedKey]struct{}
	// token holds the start of the string or number that was read last.
	token []byte
}

// hashedKey stands for a key of an open object, in a fixed size.
type hashedKey struct {
	depth int
	hash  uint64
}

// New returns a scanner of UTF-8 text.
func New(text io.Reader) *Scanner {
	return &Scanner{in: bufio.NewReader(text), line: 1, seed: maphash.MakeSeed(), seenKeys: map[hashedKey]struct{}{}}
}

// Object reads an object, and reports whether one was present. For each member, it calls visit with the scanner at the
// member's value. A value that visit does not read is skipped.
func (s *Scanner) Object(visit func(key string)) bool {
	outerKeys := len(s.openKeys)
	present := s.readContainer('{', '}', "an object", func() {
		key := s.readKey()
		s.visitOrSkip(func() { visit(key) })
	})
	for _, key := range s.openKeys[outerKeys:] {
		delete(s.seenKeys, key)
	}
	s.openKeys = s.openKeys[:outerKeys]
	return present
}

// Member reads an object, and calls visit only at the value of the member with the given name.
func (s *Scanner) Member(name string, visit func()) {
	s.Object(func(key string) {
		if key == name {
			visit()
		}
	})
}

// Array reads an array, and reports whether one was present. It calls visit with the scanner at each element. An
// element that visit does not read is skipped.
func (s *Scanner) Array(visit func(index int)) bool {
	index := 0
	return s.readContainer('[', ']', "an array", func() {
		s.visitOrSkip(func() { visit(index) })
		index++
	})
}

// Text reads a string. It returns "" for null.
func (s *Scanner) Text() string {
	if s.acceptNull() {
		return ""
	}
	return s.readString()
}

// Index reads a number that is an index into an array, or -1. It returns -1 for null.
func (s *Scanner) Index() int {
	if s.acceptNull() {
		return -1
	}
	s.scanNumber()
	index, err := strconv.ParseInt(string(s.token), 10, 32)
	if err != nil || index < -1 {
		s.Failf("%.24s is not an index", s.token)
		return -1
	}
	return int(index)
}

// IsFalse reads a boolean, and reports whether it is false, as against true or null.
func (s *Scanner) IsFalse() bool {
	switch s.Peek() {
	case 'f':
		s.expect("false", "true or false")
		return true
	case 'n':
		s.acceptNull()
	default:
		s.expect("true", "true or false")
	}
	return false
}

// Peek skips white space, and returns the next byte without reading it. It returns 0 at the end, and after an error.
func (s *Scanner) Peek() byte {
	for {
		char := s.peekByte()
		if char != ' ' && char != '\n' && char != '\t' && char != '\r' {
			return char
		}
		if s.readByte() == '\n' {
			s.line++
		}
	}
}

// Failf ends the scan with an error at the current position. It does nothing if the scan has already failed.
func (s *Scanner) Failf(format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf("line %d, byte %d: %w", s.line, s.offset, fmt.Errorf(format, args...))
	}
}

// Close checks that nothing follows the value that has been read, and returns the scan's first error.
func (s *Scanner) Close() error {
	s.Peek()
	if _, err := s.in.Peek(1); !errors.Is(err, io.EOF) {
		s.Failf("more follows the JSON document")
	}
	return s.err
}

// visitOrSkip calls visit at the next value, and skips that value if visit has not read it.
func (s *Scanner) visitOrSkip(visit func()) {
	s.Peek()
	start := s.offset
	visit()
	if s.offset == start {
		s.skipValue()
	}
}

// readContainer reads an object or an array, which errors call label, and reports whether one was present.
func (s *Scanner) readContainer(opening, closing byte, label string, readItem func()) bool {
	if s.acceptNull() {
		return false
	}
	s.expect(string(opening), label)
	s.depth++
	if s.depth > maxDepth {
		s.Failf("values nest more than %d deep", maxDepth)
	}

	hasItem := s.Peek() != closing
	for hasItem && s.err == nil {
		readItem()
		hasItem = s.Peek() == ','
		if hasItem {
			s.readByte()
		}
	}

	s.expect(string(closing), "a comma or a closing bracket")
	s.depth--
	return s.err == nil
}

// readKey reads the key of a member, and the colon after it.
func (s *Scanner) readKey() string {
	s.Peek()
	key := s.readString()
	hashed := hashedKey{depth: s.depth, hash: maphash.String(s.seed, key)}
	if _, repeated := s.seenKeys[hashed]; repeated {
		s.Failf("the key %.40q is repeated", key)
	}
	s.seenKeys[hashed] = struct{}{}
	s.openKeys = append(s.openKeys, hashed)
	if len(s.openKeys) > maxKeys {
		s.Failf("an object has more than %d keys", maxKeys)
	}
	s.Peek()
	s.expect(":", "a colon")
	return key
}
