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

// Merging needs memory for all that is measured, so these bound a job's reports together.
const (
	maxSpans     = 1_000_000 // Go blocks, and runs of 64 lines.
	maxFiles     = 200_000
	maxNameBytes = 16 << 20
)

var (
	errCoverageFormat = errors.New("it is in none of the coverage formats that are read: Cobertura XML, JaCoCo XML, LCOV and Go profiles")
	errTooManySpans   = fmt.Errorf("the reports measure more than %d blocks or runs of 64 lines", maxSpans)
)

// tally merges coverage reports: a line or block counts once, and is covered
// if any report says so.
type tally struct {
	files     map[source]fileID
	firstRoot map[string]string // By file name.
	nameBytes int
	lines     map[lineRun]lineBits
	blocks    map[block]statements
}

type (
	source struct{ root, name string }
	fileID uint32

	lineRun struct {
		file  fileID
		index uint32
	}
	lineBits struct{ measured, covered uint64 }

	block struct {
		file                                       fileID
		startLine, startColumn, endLine, endColumn uint32
	}
	statements struct {
		count   uint32
		covered bool
	}
)

func (t *tally) read(content io.Reader) error {
	if t.files == nil {
		*t = tally{
			files:     map[source]fileID{},
			firstRoot: map[string]string{},
			lines:     map[lineRun]lineBits{},
			blocks:    map[block]statements{},
		}
	}
	text, head, err := decode(content)
	switch {
	case err != nil:
		return err
	case startsWith(head, "<"):
		return t.readXML(text)
	case startsWith(head, "mode:"):
		return t.readProfile(text)
	case startsWith(head, "TN:", "SF:", "#"):
		return t.readLCOV(text)
	}
	return errCoverageFormat
}

// file identifies a source file. Two modules can each have an "index.js", and
// merging those would overstate coverage, so differing roots keep them apart.
// A report that names no root means the first.
func (t *tally) file(root, name string) (fileID, error) {
	if name == "" {
		return 0, errors.New("a source file has no name")
	}
	name = path.Clean(strings.ReplaceAll(name, `\`, "/"))
	if _, known := t.firstRoot[name]; !known && root != "" {
		t.firstRoot[name] = root
		t.nameBytes += len(root) + len(name)
	}
	if root == t.firstRoot[name] {
		root = ""
	}
	id, known := t.files[source{root, name}]
	if !known {
		id = fileID(len(t.files))
		t.files[source{root, strings.Clone(name)}] = id
		t.nameBytes += len(root) + len(name)
	}
	if len(t.files) > maxFiles || t.nameBytes > maxNameBytes {
		return 0, fmt.Errorf("the reports name more than %d files, or %d MiB of paths", maxFiles, maxNameBytes>>20)
	}
	return id, nil
}

func (t *tally) addLine(file fileID, number, hits string) error {
	line, err := natural(number, "line number", 31)
	if err != nil {
		return err
	}
	ran, err := hasRun(hits)
	if err != nil {
		return err
	}
	run := lineRun{file, uint32(line / 64)}
	bit := uint64(1) << (line % 64)
	state, known := t.lines[run]
	if !known && t.full() {
		return errTooManySpans
	}
	state.measured |= bit
	if ran {
		state.covered |= bit
	}
	t.lines[run] = state
	return nil
}

// hitCount is a number as any language prints one, such as 1e+06, or what JavaScript prints for a lost one.
var hitCount = regexp.MustCompile(`^(-?\d+(\.\d+)?([eE][-+]?\d+)?|NaN|undefined)$`)

// hasRun reads how often a line was executed. gcov gives a negative count where threads
// have raced for its counters. That proves nothing, so the line is not covered.
func hasRun(hits string) (bool, error) {
	const maxLength = 64
	// The common case is much faster this way.
	count, err := natural(hits, "count", 64)
	if err == nil {
		return count > 0, nil
	}
	if len(hits) > maxLength || !hitCount.MatchString(hits) {
		return false, err
	}
	// A number that is out of range comes back as an infinity, which compares rightly.
	number, _ := strconv.ParseFloat(hits, 64)
	return number >= 1, nil
}

func (t *tally) addBlock(b block, now statements) error {
	before, known := t.blocks[b]
	switch {
	case !known && t.full():
		return errTooManySpans
	case known && before.count != now.count:
		return fmt.Errorf("a block has %d statements here and %d earlier", now.count, before.count)
	}
	t.blocks[b] = statements{now.count, now.covered || before.covered}
	return nil
}

func (t *tally) full() bool { return len(t.lines)+len(t.blocks) >= maxSpans }

func (t *tally) sum() *Coverage {
	var c Coverage
	for _, run := range t.lines {
		c.Total += bits.OnesCount64(run.measured)
		c.Covered += bits.OnesCount64(run.covered)
	}
	for _, b := range t.blocks {
		c.Total += int(b.count)
		if b.covered {
			c.Covered += int(b.count)
		}
	}
	if c.Total > 0 {
		// Dividing integers rounds down exactly, so no threshold is met by rounding.
		c.Percent = float64(int64(c.Covered)*10_000/int64(c.Total)) / 100
	}
	return &c
}
