package attest

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"time"

	"github.com/gofrs/flock"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/keys/signing"
)

// Log returns the path of the log. Each line is the envelope of a run, and names the digest of the run before it.
func (s Store) Log() string { return s.path("log.intoto.jsonl") }

// Head returns the path of a copy of the log's last entry. The next entry links to this copy, so that later runs
// do not cover up the loss of the log's end.
func (s Store) Head() string { return s.path("head.dsse.json") }

// logEntry is a line of the log. Its signature has not been verified.
type logEntry struct {
	run       *evidence.Run
	statement digest.Digest
	envelope  []byte
}

// appendToLog gives a run the next place in the log, signs the run and appends it. It then calls save with the
// envelope, while it still holds the lock. From time to time it also removes what has outlasted the retention.
func (s Store) appendToLog(key *signing.Key, run *evidence.Run, save func(envelope []byte) error) error {
	if err := os.MkdirAll(s.Dir, 0o777); err != nil {
		return err
	}
	lock := flock.New(s.path("lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	log, err := os.OpenFile(s.Log(), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	defer log.Close()

	run.Log = evidence.Place{Index: 1, First: 1}
	if head, found := s.readHead(log); found {
		run.Log = evidence.Place{Index: head.run.Log.Index + 1, Previous: head.statement, First: head.run.Log.First}
		if err := repairLogEnd(log, head.envelope); err != nil {
			return err
		}
	}
	// The run's statement says where the log starts, so a trim is planned before the run is signed.
	var cutoff time.Time
	trimming := s.claimTrim()
	if trimming {
		cutoff = finishTimes(log).Cutoff(run.Finished, s.Retention)
		run.Log.First = firstIndexToKeep(log, cutoff, run.Log)
	}

	envelope, err := signRun(key, run)
	if err != nil {
		return err
	}
	if err := WriteFile(s.Head(), envelope); err != nil {
		return err
	}
	if _, err := log.Write(envelope); err != nil {
		return err
	}
	// The entry is in the log by now, so it is flushed even if save fails.
	saveErr := save(envelope)
	syncErr := log.Sync()
	if err := cmp.Or(saveErr, syncErr); err != nil {
		return err
	}

	if !trimming {
		return nil
	}
	s.expire(cutoff)
	return s.trimLog(log, run.Log.First)
}

// parseEntry parses a line of the log, and reports whether the line is sound. The entry refers to the line's bytes.
func parseEntry(line []byte) (logEntry, bool) {
	envelope, err := evidence.ParseEnvelope(line)
	if err != nil {
		return logEntry{}, false
	}
	run, err := evidence.ParseRun(envelope.Payload)
	if err != nil {
		return logEntry{}, false
	}
	return logEntry{run: run, statement: digest.FromBytes(envelope.Payload), envelope: line}, true
}

// eachLine visits the log's lines from its start, without moving the file's offset.
func eachLine(log *os.File, visit func(line []byte) error) error {
	const anySize = 1 << 62
	return evidence.LogLines(io.NewSectionReader(log, 0, anySize), func(_ int, line []byte) error {
		return visit(line)
	})
}

// readHead returns the entry in the head file. If that file is missing or damaged, it returns the last sound entry of
// the log.
func (s Store) readHead(log *os.File) (head logEntry, found bool) {
	data, _ := os.ReadFile(s.Head())
	head, found = parseEntry(data)
	if found {
		head.envelope = bytes.TrimSpace(data)
		return head, true
	}
	_ = eachLine(log, func(line []byte) error {
		if entry, ok := parseEntry(line); ok {
			head = entry
			head.envelope = bytes.Clone(line)
			found = true
		}
		return nil
	})
	return head, found
}

// repairLogEnd makes the log end with the head's envelope and a newline. A crash after the head file was written
// may have left out that line, or a part of it.
func repairLogEnd(log *os.File, head []byte) error {
	// margin leaves room for the white space around the last line.
	const margin = 4096
	size, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	tail := make([]byte, min(size, int64(len(head)+margin)))
	if _, err := log.ReadAt(tail, size-int64(len(tail))); err != nil {
		return err
	}

	unfinishedLine := tail[bytes.LastIndexByte(tail, '\n')+1:]
	endsWithHead := bytes.HasSuffix(bytes.TrimSpace(tail), head)
	missing := ""
	switch {
	case !endsWithHead && bytes.HasPrefix(head, unfinishedLine):
		missing = string(head[len(unfinishedLine):]) + "\n"
	case len(unfinishedLine) > 0:
		missing = "\n"
	}
	_, err = log.WriteString(missing)
	return err
}
