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

// maxLogLine is long enough for the statement of a run with as many jobs as a pipeline may have.
const maxLogLine = 32 << 20

// LogEntry describes one line of a log. A runner's log holds the envelope of each Run that it has signed, and each
// Run names the one before it, so that a gap or a change shows.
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
	number := 0
	for lines.Scan() {
		number++
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		if err := visit(number, line); err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than %d MiB", number+1, maxLogLine>>20)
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

// VerifyLog returns a log's entries, or the first thing that is wrong with the log.
//
// A log that has lost its end is still consistent. So the caller can give witnesses: envelopes of runs that were kept
// elsewhere, each of which the log must hold.
func VerifyLog(log io.Reader, trusted []keys.Public, witnesses ...[]byte) ([]LogEntry, error) {
	var entries []LogEntry
	err := LogLines(log, func(number int, line []byte) error {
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
	}
	if len(entries) == 0 {
		return nil, errors.New("it has no entry")
	}
	if err := checkOrder(entries); err != nil {
		return nil, err
	}

	for _, envelope := range witnesses {
		witness, err := readEntry(envelope, trusted)
		if err != nil {
			return nil, fmt.Errorf("the run statement that it is compared with %w", err)
		}
		if err := checkWitness(entries, witness); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// checkWitness fails unless a log, whose order has been checked, holds the witness in its place.
func checkWitness(entries []LogEntry, witness LogEntry) error {
	at := witness.Index - entries[0].Index
	switch {
	case at >= len(entries):
		return fmt.Errorf("its end was removed: it stops at entry %d, and run %s is entry %d",
			entries[len(entries)-1].Index, witness.Run, witness.Index)
	case at < 0:
		return fmt.Errorf("run %s is entry %d, and the log keeps only those from %d on",
			witness.Run, witness.Index, entries[0].Index)
	case entries[at].Statement != witness.Statement:
		return fmt.Errorf("it was rewritten, or is another runner's: entry %d is run %s, and not run %s",
			witness.Index, entries[at].Run, witness.Run)
	}
	return nil
}

// checkOrder fails unless the entries are numbered without a gap, and each names the one before it.
func checkOrder(entries []LogEntry) error {
	// Retention removes old entries. The log may therefore start late, but no later than its last entry has signed for.
	expected := min(entries[0].Index, entries[len(entries)-1].First)
	isExpected := func(entry LogEntry) bool { return entry.Index == expected }
	for i, entry := range entries {
		switch {
		case entry.Index < expected:
			return fmt.Errorf("line %d repeats entry %d, or is from another log", entry.Line, entry.Index)
		case entry.Index > expected && slices.ContainsFunc(entries[i:], isExpected):
			return fmt.Errorf("it was reordered: line %d has entry %d, which belongs after entry %d",
				entry.Line, entry.Index, expected)
		case entry.Index == expected+1:
			return fmt.Errorf("entry %d was removed before line %d", expected, entry.Line)
		case entry.Index > expected:
			return fmt.Errorf("entries %d to %d were removed before line %d", expected, entry.Index-1, entry.Line)
		case i > 0 && entry.Previous != entries[i-1].Statement:
			return fmt.Errorf("an entry was replaced: line %d is not the one that line %d follows",
				entries[i-1].Line, entry.Line)
		}
		expected++
	}
	return nil
}
