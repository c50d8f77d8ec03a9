package findings

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
)

const endOfRecord = "end_of_record"

// lcovReader reads an LCOV tracefile. Each record in it covers one source file: an optional TN line names the test,
// an SF line names the file, each DA line gives the count of one source line, and end_of_record ends the record.
type lcovReader struct {
	merger *coverageMerger
	// records counts the records that have ended.
	records int
	record  lcovRecord
}

// lcovRecord is what has been read of the current record.
type lcovRecord struct {
	hasTestName bool
	hasFile     bool
	file        fileID
	// claimsLines is true if the record's LF line gives a total of more than zero lines.
	claimsLines bool
	hasLines    bool
}

func (r lcovRecord) hasStarted() bool { return r.hasTestName || r.hasFile }

func (m *coverageMerger) readLCOV(text io.Reader) error {
	reader := lcovReader{merger: m}
	return eachLine(text, reader.readLine, reader.checkEnd)
}

func (r *lcovReader) readLine(line string, hasLineBreak bool) error {
	tag, value, _ := strings.Cut(line, ":")
	switch {
	case line[0] == '#':
		return nil
	case r.record.hasFile && strings.HasPrefix(line, endOfRecord):
		return r.endRecord(strings.TrimPrefix(line, endOfRecord), hasLineBreak)
	case !hasLineBreak && r.record.hasStarted():
		return errTruncatedLine
	case r.record.hasFile:
		return r.readField(tag, value)
	case tag == "TN":
		r.record.hasTestName = true
		return nil
	case tag == "SF":
		file, err := r.merger.addFile("", value)
		r.record.hasFile = true
		r.record.file = file
		return err
	case r.records == 0:
		return errCoverageFormat
	default:
		return fmt.Errorf("%.24q is outside any LCOV record", line)
	}
}

// endRecord ends the current record, and reads the rest of its last line as a line of its own. Some tools end a file
// without a line break, so that cat joins the start of the next file to that line.
func (r *lcovReader) endRecord(restOfLine string, hasLineBreak bool) error {
	if r.record.claimsLines && !r.record.hasLines {
		return errors.New("a record has totals but no DA lines")
	}
	r.records++
	r.record = lcovRecord{}
	if restOfLine == "" {
		return nil
	}
	return r.readLine(restOfLine, hasLineBreak)
}

// readField reads a line that follows a record's SF line.
func (r *lcovReader) readField(tag, value string) error {
	switch tag {
	case "DA":
		number, rest, _ := strings.Cut(value, ",")
		hits, _, _ := strings.Cut(rest, ",") // A checksum may follow.
		r.record.hasLines = true
		return r.merger.addLine(r.record.file, number, hits)
	case "LF":
		// The total is not compared with the number of DA lines, as tools differ in what they count.
		total, err := parseUnsigned(value, "count", positionBits)
		r.record.claimsLines = total > 0
		return err
	case "LH", "VER", "FN", "FNDA", "FNF", "FNH", "FNL", "FNA",
		"BRDA", "BRF", "BRH", "MCDC", "MCF", "MCH", "MRF", "MRH":
		// Other totals, versions, functions, branches and conditions do not enter line coverage.
		return nil
	case "TN", "SF":
		return errors.New("a record starts before the last one's end_of_record")
	default:
		return fmt.Errorf("%.24q is not an LCOV field", cmp.Or(tag, value))
	}
}

// checkEnd returns an error unless the file has a record, and its last record is complete.
func (r *lcovReader) checkEnd() error {
	if r.record.hasStarted() {
		return errors.New("it is cut short: the last record has no end_of_record")
	}
	if r.records == 0 {
		return errCoverageFormat
	}
	return nil
}
