package findings

import (
	"errors"
	"fmt"
	"io"
	"math/bits"
	"path"
	"regexp"
	"strconv"
	"strings"
)

// Merging needs memory for all that is measured, so these limits apply to all of a job's coverage reports together.
const (
	// maxSpans bounds the number of Go blocks and line groups.
	maxSpans     = 1_000_000
	maxFiles     = 200_000
	maxNameBytes = 16 << 20
)

const (
	// linesPerGroup is how many lines share an entry in a map, at one bit each.
	linesPerGroup = 64
	// positionBits bounds line and column numbers, and countBits how often a line or a block has run.
	positionBits = 31
	countBits    = 64
)

var (
	errCoverageFormat = errors.New(
		"it is in none of the coverage formats that are read: Cobertura XML, JaCoCo XML, LCOV and Go profiles")
	errTooManySpans = fmt.Errorf("the reports measure more than %d blocks or runs of 64 lines", maxSpans)
)

// coverageMerger merges coverage reports. A line or a block counts once, and is covered if any report covers it.
// The zero value is ready to use.
type coverageMerger struct {
	files map[sourceFile]fileID
	// firstRoot holds, for each file name, the first root that a report has given for it.
	firstRoot map[string]string
	// nameBytes is the size of the roots and names in the two maps above.
	nameBytes int
	lines     map[lineGroup]lineBits
	blocks    map[block]blockStatements
}

// sourceFile is a file's path below a root, such as the folder of its module.
type sourceFile struct{ root, name string }

type fileID uint32

// lineGroup identifies linesPerGroup consecutive lines of a file.
type lineGroup struct {
	file  fileID
	index uint32
}

// lineBits has two bits for each line of a lineGroup.
type lineBits struct{ measured, covered uint64 }

// block is a range of source in a Go profile.
type block struct {
	file                   fileID
	startLine, startColumn uint32
	endLine, endColumn     uint32
}

// blockStatements tells how many statements a block has, and whether they have run.
type blockStatements struct {
	count   uint32
	covered bool
}

// read adds a report, whose format it detects from the first bytes.
func (m *coverageMerger) read(content io.Reader) error {
	if m.files == nil {
		*m = coverageMerger{
			files:     map[sourceFile]fileID{},
			firstRoot: map[string]string{},
			lines:     map[lineGroup]lineBits{},
			blocks:    map[block]blockStatements{},
		}
	}
	text, head, err := decodeText(content)
	if err != nil {
		return err
	}
	switch {
	case startsWith(head, "<"):
		return m.readXML(text)
	case startsWith(head, "mode:"):
		return m.readGoProfile(text)
	case startsWith(head, "TN:", "SF:", "#"):
		return m.readLCOV(text)
	default:
		return errCoverageFormat
	}
}

// addFile returns the ID of a source file, which it registers if the file is new.
//
// Files of one name under different roots stay apart: two modules can each have an "index.js", and merging the two
// would overstate coverage. An empty root means the first root that any report gives for the name.
func (m *coverageMerger) addFile(root, name string) (fileID, error) {
	if name == "" {
		return 0, errors.New("a source file has no name")
	}
	name = path.Clean(strings.ReplaceAll(name, `\`, "/"))
	if _, known := m.firstRoot[name]; !known && root != "" {
		m.firstRoot[name] = root
		m.nameBytes += len(root) + len(name)
	}
	if root == m.firstRoot[name] {
		root = ""
	}

	id, known := m.files[sourceFile{root, name}]
	if !known {
		id = fileID(len(m.files))
		// Without the copy, the name would keep its whole line in memory.
		m.files[sourceFile{root, strings.Clone(name)}] = id
		m.nameBytes += len(root) + len(name)
	}
	if len(m.files) > maxFiles || m.nameBytes > maxNameBytes {
		return 0, fmt.Errorf("the reports name more than %d files, or %d MiB of paths", maxFiles, maxNameBytes>>20)
	}
	return id, nil
}

// addLine records a line, given its number and its count of executions as the report spells them.
func (m *coverageMerger) addLine(file fileID, number, hits string) error {
	line, err := parseUnsigned(number, "line number", positionBits)
	if err != nil {
		return err
	}
	covered, err := isCovered(hits)
	if err != nil {
		return err
	}

	group := lineGroup{file: file, index: uint32(line / linesPerGroup)}
	state, known := m.lines[group]
	if !known && m.isFull() {
		return errTooManySpans
	}
	bit := uint64(1) << (line % linesPerGroup)
	state.measured |= bit
	if covered {
		state.covered |= bit
	}
	m.lines[group] = state
	return nil
}

// hitCount matches a number as any language prints it, such as 1e+06, and what JavaScript prints for a lost count.
var hitCount = regexp.MustCompile(`^(-?\d+(\.\d+)?([eE][-+]?\d+)?|NaN|undefined)$`)

// isCovered reports whether a count of executions is at least one. gcov gives a negative count if threads have raced
// for its counters. Such a count proves nothing, so the line is not covered.
func isCovered(hits string) (bool, error) {
	const maxLength = 64
	// Most counts are plain integers, which need no regular expression.
	count, err := parseUnsigned(hits, "count", countBits)
	if err == nil {
		return count > 0, nil
	}
	if len(hits) > maxLength || !hitCount.MatchString(hits) {
		return false, err
	}
	// A number that is out of range is parsed as an infinity, which compares correctly.
	number, _ := strconv.ParseFloat(hits, 64)
	return number >= 1, nil
}

// addBlock records a block of a Go profile.
func (m *coverageMerger) addBlock(position block, added blockStatements) error {
	earlier, known := m.blocks[position]
	if !known && m.isFull() {
		return errTooManySpans
	}
	if known && earlier.count != added.count {
		return fmt.Errorf("a block has %d statements here and %d earlier", added.count, earlier.count)
	}
	m.blocks[position] = blockStatements{count: added.count, covered: added.covered || earlier.covered}
	return nil
}

func (m *coverageMerger) isFull() bool { return len(m.lines)+len(m.blocks) >= maxSpans }

// totals returns the coverage of all reports so far.
func (m *coverageMerger) totals() *Coverage {
	var coverage Coverage
	for _, group := range m.lines {
		coverage.Total += bits.OnesCount64(group.measured)
		coverage.Covered += bits.OnesCount64(group.covered)
	}
	for _, statements := range m.blocks {
		coverage.Total += int(statements.count)
		if statements.covered {
			coverage.Covered += int(statements.count)
		}
	}
	if coverage.Total > 0 {
		// Dividing integers rounds down exactly, so no threshold is met by rounding.
		hundredths := int64(coverage.Covered) * 10_000 / int64(coverage.Total)
		coverage.Percent = float64(hundredths) / 100
	}
	return &coverage
}
