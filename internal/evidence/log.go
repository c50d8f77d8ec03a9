package evidence

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/keys"
)

// maxLogLine holds a run of as many jobs as a pipeline may have.
const maxLogLine = 32 << 20

// LogEntry is one line of a log: the envelope of a Run.
type LogEntry struct {
	Line int    `json:"line"`
	Run  string `json:"run"`
	Place
	Statement digest.Digest `json:"statement"`
}

// LogLines calls visit with each line that is not blank.
func LogLines(log io.Reader, visit func(number int, line []byte) error) error {
	lines := bufio.NewScanner(log)
	lines.Buffer(nil, maxLogLine)
	number := 1
	for ; lines.Scan(); number++ {
		if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 {
			if err := visit(number, line); err != nil {
				return err
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than 32 MiB", number)
	}
	return lines.Err()
}

func readEntry(data []byte, trusted []keys.Public) (LogEntry, error) {
	payload, _, err := openSigned(data, trusted)
	if err != nil {
		return LogEntry{}, err
	}
	run, err := ParseRun(payload)
	return LogEntry{Run: run.ID, Place: run.Log, Statement: digest.FromBytes(payload)}, err
}

// VerifyLog returns a log's entries, or the first thing that is wrong with it. Each
// witness is the envelope of a run from elsewhere, which shows if the log has lost its end.
func VerifyLog(log io.Reader, trusted []keys.Public, witnesses ...[]byte) (entries []LogEntry, err error) {
	err = LogLines(log, func(number int, line []byte) error {
		entry, err := readEntry(line, trusted)
		if err != nil {
			return fmt.Errorf("line %d %w", number, err)
		}
		entry.Line = number
		entries = append(entries, entry)
		return nil
	})
	if err != nil {
		return nil, err
	} else if len(entries) == 0 {
		return nil, errors.New("it has no entry")
	}
	if err := checkOrder(entries); err != nil {
		return nil, err
	}
	for _, data := range witnesses {
		witness, err := readEntry(data, trusted)
		switch at := witness.Index - entries[0].Index; {
		case err != nil:
			return nil, fmt.Errorf("the run statement that it is compared with %w", err)
		case at >= len(entries):
			return nil, fmt.Errorf("its end was removed: it stops at entry %d, and run %s is entry %d",
				entries[len(entries)-1].Index, witness.Run, witness.Index)
		case at < 0:
			return nil, fmt.Errorf("run %s is entry %d, and the log keeps only those from %d on", witness.Run,
				witness.Index, entries[0].Index)
		case entries[at].Statement != witness.Statement:
			return nil, fmt.Errorf("it was rewritten, or is another runner's: entry %d is run %s, and not run %s",
				witness.Index, entries[at].Run, witness.Run)
		}
	}
	return entries, nil
}

func checkOrder(entries []LogEntry) error {
	// Only a signed entry can say that retention took the start.
	next := min(entries[0].Index, entries[len(entries)-1].First)
	for i, entry := range entries {
		switch {
		case entry.Index < next:
			return fmt.Errorf("line %d repeats entry %d, or is from another log", entry.Line, entry.Index)
		case entry.Index > next &&
			slices.ContainsFunc(entries[i:], func(later LogEntry) bool { return later.Index == next }):
			return fmt.Errorf("it was reordered: line %d has entry %d, which belongs after entry %d", entry.Line,
				entry.Index, next)
		case entry.Index == next+1:
			return fmt.Errorf("entry %d was removed before line %d", next, entry.Line)
		case entry.Index > next:
			return fmt.Errorf("entries %d to %d were removed before line %d", next, entry.Index-1, entry.Line)
		case i > 0 && entry.Previous != entries[i-1].Statement:
			return fmt.Errorf("an entry was replaced: line %d is not the one that line %d follows", entries[i-1].Line,
				entry.Line)
		}
		next++
	}
	return nil
}
