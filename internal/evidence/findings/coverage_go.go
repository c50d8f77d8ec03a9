package findings

import (
	"fmt"
	"io"
	"strings"
)

// statementBits bounds the statements of one block, at about a million.
const statementBits = 20

func (t *tally) readProfile(text io.Reader) error {
	return eachLine(text, t.profileLine, func() error { return nil })
}

// profileLine reads "file:line.column,line.column statements count".
func (t *tally) profileLine(line string, ended bool) error {
	// The format has no end mark, so this is the only sign of a cut.
	if !ended {
		return errMidLine
	}
	// Profiles that were joined repeat it.
	if line == "mode: set" || line == "mode: count" || line == "mode: atomic" {
		return nil
	}
	colon := strings.LastIndexByte(line, ':')
	rest := line[colon+1:]
	var numbers [6]uint64
	for i, field := range [...]struct {
		end, what string
		bits      int
	}{
		{".", "line number", 31}, {",", "column", 31}, {".", "line number", 31}, {" ", "column", 31},
		{" ", "number of statements", statementBits}, {"\n", "count", 64},
	} {
		digits, after, found := strings.Cut(rest, field.end)
		if colon < 0 || !found && i < len(numbers)-1 {
			return fmt.Errorf("%.40q is not a block of a Go profile", line)
		}
		n, err := natural(digits, field.what, field.bits)
		if err != nil {
			return err
		}
		numbers[i] = n
		rest = after
	}
	file, err := t.file("", line[:colon])
	if err != nil {
		return err
	}
	return t.addBlock(
		block{file, uint32(numbers[0]), uint32(numbers[1]), uint32(numbers[2]), uint32(numbers[3])},
		statements{uint32(numbers[4]), numbers[5] > 0},
	)
}
