package findings

import (
	"fmt"
	"io"
	"strings"
)

// statementBits bounds the statements of one block, at about a million.
const statementBits = 20

// profileFields describes the numbers in a line of a Go profile, in order.
var profileFields = [...]struct {
	// separator follows the number. The last number ends with its line.
	separator string
	name      string
	bits      int
}{
	{".", "line number", positionBits},
	{",", "column", positionBits},
	{".", "line number", positionBits},
	{" ", "column", positionBits},
	{" ", "number of statements", statementBits},
	{"\n", "count", countBits},
}

// readGoProfile reads the output of `go test -coverprofile`.
func (m *coverageMerger) readGoProfile(text io.Reader) error {
	return eachLine(text, m.readProfileLine, func() error { return nil })
}

// readProfileLine reads a line of the form "file:line.column,line.column statements count".
func (m *coverageMerger) readProfileLine(line string, hasLineBreak bool) error {
	// The format has no end marker, so a missing line break is the only sign of a truncated file.
	if !hasLineBreak {
		return errTruncatedLine
	}
	// Profiles that were concatenated repeat their header.
	if line == "mode: set" || line == "mode: count" || line == "mode: atomic" {
		return nil
	}

	colon := strings.LastIndexByte(line, ':')
	rest := line[colon+1:]
	var numbers [len(profileFields)]uint64
	for i, field := range &profileFields {
		digits, after, hasSeparator := strings.Cut(rest, field.separator)
		isLast := i == len(profileFields)-1
		if colon < 0 || (!hasSeparator && !isLast) {
			return fmt.Errorf("%.40q is not a block of a Go profile", line)
		}
		number, err := parseUnsigned(digits, field.name, field.bits)
		if err != nil {
			return err
		}
		numbers[i] = number
		rest = after
	}

	file, err := m.addFile("", line[:colon])
	if err != nil {
		return err
	}
	position := block{
		file:        file,
		startLine:   uint32(numbers[0]),
		startColumn: uint32(numbers[1]),
		endLine:     uint32(numbers[2]),
		endColumn:   uint32(numbers[3]),
	}
	return m.addBlock(position, blockStatements{count: uint32(numbers[4]), covered: numbers[5] > 0})
}
