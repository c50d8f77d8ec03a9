package findings

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
)

const endOfRecord = "end_of_record"

// lcov is the state of reading a tracefile.
type lcov struct {
	*tally
	records  int
	named    bool // A TN line has announced a record.
	open     bool
	current  fileID
	claimed  bool // The record's LF says that it has lines.
	hasLines bool
}

func (t *tally) readLCOV(text io.Reader) error {
	l := lcov{tally: t}
	return eachLine(text, l.line, l.end)
}

func (l *lcov) line(line string, ended bool) (err error) {
	tag, value, _ := strings.Cut(line, ":")
	switch {
	case line[0] == '#':
	case l.open && strings.HasPrefix(line, endOfRecord):
		if l.claimed && !l.hasLines {
			return errors.New("a record has totals but no DA lines")
		}
		*l = lcov{tally: l.tally, records: l.records + 1}
		// Some tools end a file without a line break, so that cat joins the next one to this line.
		if line != endOfRecord {
			return l.line(strings.TrimPrefix(line, endOfRecord), ended)
		}
	case !ended && (l.open || l.named):
		return errMidLine
	case l.open:
		return l.field(tag, value)
	case tag == "TN":
		l.named = true
	case tag == "SF":
		l.open = true
		l.current, err = l.file("", value)
	case l.records == 0:
		return errCoverageFormat
	default:
		return fmt.Errorf("%.24q is outside any LCOV record", line)
	}
	return err
}

func (l *lcov) field(tag, value string) error {
	switch tag {
	case "DA":
		number, rest, _ := strings.Cut(value, ",")
		hits, _, _ := strings.Cut(rest, ",") // A checksum may follow.
		l.hasLines = true
		return l.addLine(l.current, number, hits)
	case "LF":
		// It is not compared with the DA lines, as tools differ in what it counts.
		n, err := natural(value, "count", 31)
		l.claimed = n > 0
		return err
	case "LH", "VER", "FN", "FNDA", "FNF", "FNH", "FNL", "FNA", "BRDA", "BRF", "BRH", "MCDC", "MCF", "MCH", "MRF", "MRH":
		return nil
	case "TN", "SF":
		return errors.New("a record starts before the last one's end_of_record")
	}
	return fmt.Errorf("%.24q is not an LCOV field", cmp.Or(tag, value))
}

func (l *lcov) end() error {
	switch {
	case l.open || l.named:
		return errors.New("it is cut short: the last record has no end_of_record")
	case l.records == 0:
		return errCoverageFormat
	}
	return nil
}
