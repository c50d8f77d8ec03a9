package attest

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/store/age"
	"github.com/ingot-ci/ingot/internal/system/atomicfile"
)

// claimTrim reports whether a trim is due, and if so records the present as the time of the last trim. Trims are
// spaced out because each one reads all of the store's folders.
func (s Store) claimTrim() bool {
	interval := min(24*time.Hour, s.Retention/10)
	stamp := s.path("trimmed")
	info, err := os.Stat(stamp)
	if err == nil && time.Since(info.ModTime()).Abs() < interval {
		return false
	}
	return os.WriteFile(stamp, []byte("\n"), 0o666) == nil
}

// finishTimes returns the time on the clock at the end of each run in the log.
func finishTimes(log *os.File) age.Readings {
	var times age.Readings
	_ = eachLine(log, func(line []byte) error {
		if entry, ok := parseEntry(line); ok {
			times = append(times, entry.run.Finished)
		}
		return nil
	})
	return times
}

// firstIndexToKeep returns the index of the oldest entry that a trim keeps, given the place of the next entry. It
// stops at a damaged line, as a trim must not erase the signs of damage.
func firstIndexToKeep(log *os.File, cutoff time.Time, next evidence.Place) int {
	first := next.First
	_ = eachLine(log, func(line []byte) error {
		entry, ok := parseEntry(line)
		if !ok || !entry.run.Finished.Before(cutoff) {
			return fs.SkipAll
		}
		first = max(first, min(entry.run.Log.Index+1, next.Index))
		return nil
	})
	return first
}

// trimLog replaces the log with a copy that starts at the index first. It may close the log.
func (s Store) trimLog(log *os.File, first int) error {
	if first == 1 {
		return nil
	}
	return atomicfile.File{Path: s.Log(), Mode: 0o666}.Write(func(trimmed io.Writer) error {
		if err := copyLogFrom(trimmed, log, first); err != nil {
			return err
		}
		// Windows cannot replace a file that is open.
		return log.Close()
	})
}

// copyLogFrom copies the log's lines, starting at the index first or at an earlier line that is damaged.
func copyLogFrom(target io.Writer, log *os.File, first int) error {
	out := bufio.NewWriter(target)
	copying := false
	err := eachLine(log, func(line []byte) error {
		if !copying {
			entry, ok := parseEntry(line)
			copying = !ok || entry.run.Log.Index >= first
		}
		if !copying {
			return nil
		}
		// After a failed write, WriteByte returns the same error.
		_, _ = out.Write(line)
		return out.WriteByte('\n')
	})
	if err != nil {
		return err
	}
	return out.Flush()
}

// expire removes the bundles and the pooled statements that are older than cutoff. A bundle is as old as its run
// statement, or as its folder if the run was killed before it had a statement.
func (s Store) expire(cutoff time.Time) {
	for _, dir := range []string{runsDir, poolDir} {
		entries, _ := os.ReadDir(s.path(dir))
		for _, entry := range entries {
			info, err := os.Stat(s.path(dir, entry.Name(), evidence.RunFile))
			if err != nil {
				info, err = entry.Info()
			}
			if err == nil && info.ModTime().Before(cutoff) {
				_ = os.RemoveAll(s.path(dir, entry.Name()))
			}
		}
	}
	if s.LogOnly {
		return
	}
	_ = s.order().Trim(func(id string) bool {
		_, err := os.Stat(s.Bundle(id))
		return errors.Is(err, fs.ErrNotExist)
	})
}
