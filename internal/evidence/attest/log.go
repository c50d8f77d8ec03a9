package attest

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/gofrs/flock"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/keys/signing"
	"github.com/ingot-ci/ingot/internal/store/age"
)

// Log returns the file that has the envelope of each run on a line. Each names the one before it.
func (v Vault) Log() string { return v.path("log.intoto.jsonl") }

// Head returns the file with a copy of the last entry. The chain goes on from
// there, so that later runs do not cover up the loss of the log's end.
func (v Vault) Head() string { return v.path("head.dsse.json") }

// appendToLog signs a run in its place in the log, and hands the envelope to keep.
func (v Vault) appendToLog(key *signing.Key, run *evidence.Run, keep func(envelope []byte) error) error {
	if err := os.MkdirAll(v.Dir, 0o777); err != nil {
		return err
	}
	lock := flock.New(v.path("lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	log, err := os.OpenFile(v.Log(), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	defer log.Close()

	run.Log = evidence.Place{Index: 1, First: 1}
	if head, last, statement := v.readHead(log); head != nil {
		run.Log = evidence.Place{Index: last.Log.Index + 1, Previous: statement, First: last.Log.First}
		if err := completeLog(log, head); err != nil {
			return err
		}
	}
	var horizon time.Time
	trims := v.isTrimDue()
	if trims {
		horizon = readingsOf(log).Cutoff(run.Finished, v.Retention)
		run.Log.First = firstAfter(log, horizon, run.Log)
	}
	payload, err := run.Payload()
	if err != nil {
		return err
	}
	envelope, err := Seal(key, payload)
	if err == nil {
		err = WriteFile(v.Head(), envelope)
	}
	if err == nil {
		_, err = log.Write(envelope)
	}
	if err != nil {
		return err
	}
	if err := cmp.Or(keep(envelope), log.Sync()); err != nil || !trims {
		return err
	}
	v.expire(horizon)
	return v.trimLog(log, run.Log.First)
}

func parseEntry(line []byte) (run *evidence.Run, statement digest.Digest) {
	if envelope, err := evidence.ParseEnvelope(line); err == nil {
		if run, err := evidence.ParseRun(envelope.Payload); err == nil {
			return run, digest.FromBytes(envelope.Payload)
		}
	}
	return nil, ""
}

func eachLine(log *os.File, visit func(line []byte) error) error {
	return evidence.LogLines(io.NewSectionReader(log, 0, 1<<62), func(_ int, line []byte) error { return visit(line) })
}

func (v Vault) readHead(log *os.File) (head []byte, last *evidence.Run, statement digest.Digest) {
	head, _ = os.ReadFile(v.Head())
	last, statement = parseEntry(head)
	if last != nil {
		return bytes.TrimSpace(head), last, statement
	}
	head = nil
	_ = eachLine(log, func(line []byte) error {
		if run, d := parseEntry(line); run != nil {
			head = bytes.Clone(line)
			last = run
			statement = d
		}
		return nil
	})
	return head, last, statement
}

// completeLog makes the log end in the head and a newline, which a crash may have kept it from.
func completeLog(log *os.File, head []byte) error {
	const slack = 4096
	size, err := log.Seek(0, io.SeekEnd)
	tail := make([]byte, min(size, int64(len(head)+slack)))
	if err == nil {
		_, err = log.ReadAt(tail, size-int64(len(tail)))
	}
	unfinished := tail[bytes.LastIndexByte(tail, '\n')+1:]
	missing := ""
	switch {
	case err != nil:
		return err
	case !bytes.HasSuffix(bytes.TrimSpace(tail), head) && bytes.HasPrefix(head, unfinished):
		missing = string(head[len(unfinished):]) + "\n"
	case len(unfinished) > 0:
		missing = "\n"
	}
	_, err = log.WriteString(missing)
	return err
}

// isTrimDue spaces out the work, which reads all of the vault's folders.
func (v Vault) isTrimDue() bool {
	stamp := v.path("trimmed")
	if info, err := os.Stat(stamp); err == nil && time.Since(info.ModTime()).Abs() < min(24*time.Hour, v.Retention/10) {
		return false
	}
	return os.WriteFile(stamp, []byte("\n"), 0o666) == nil
}

// readingsOf returns what the clock said as each run of the log ended.
func readingsOf(log *os.File) (readings age.Readings) {
	_ = eachLine(log, func(line []byte) error {
		if run, _ := parseEntry(line); run != nil {
			readings = append(readings, run.Finished)
		}
		return nil
	})
	return readings
}

// firstAfter returns the index of the oldest entry to keep. It stops at
// damage, which trimming must not erase.
func firstAfter(log *os.File, horizon time.Time, place evidence.Place) int {
	first := place.First
	_ = eachLine(log, func(line []byte) error {
		run, _ := parseEntry(line)
		if run == nil || !run.Finished.Before(horizon) {
			return fs.SkipAll
		}
		first = max(first, min(run.Log.Index+1, place.Index))
		return nil
	})
	return first
}

func (v Vault) trimLog(log *os.File, first int) error {
	if first == 1 {
		return nil
	}
	trimmed, err := os.Create(v.Log() + ".new")
	if err != nil {
		return err
	}
	defer os.Remove(trimmed.Name())
	out := bufio.NewWriter(trimmed)
	keeping := false
	err = eachLine(log, func(line []byte) error {
		if !keeping {
			run, _ := parseEntry(line)
			keeping = run == nil || run.Log.Index >= first
		}
		if !keeping {
			return nil
		}
		_, _ = out.Write(line)
		return out.WriteByte('\n')
	})
	err = errors.Join(err, out.Flush(), trimmed.Sync(), trimmed.Close(), log.Close())
	if err != nil {
		return err
	}
	return os.Rename(trimmed.Name(), v.Log())
}
