package cas

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/ingot-ci/ingot/internal/store/age"
)

// touch records a use of files, by setting their mtimes.
func (s *Store) touch(paths ...string) error {
	return s.withSharedLock(func() error {
		now := time.Now()
		for _, path := range paths {
			if err := os.Chtimes(path, now, now); err != nil {
				return err
			}
		}
		return nil
	})
}

// publish gives a finished scratch file its final name.
func (s *Store) publish(temp, path string) error {
	return s.withSharedLock(func() error { return os.Rename(temp, path) })
}

// Entry is one file of the store.
type Entry struct {
	Size     int64
	LastUsed time.Time
	// Pinned is true for a blob that a Pin names.
	Pinned bool
	// Leased is true for an entry that a running command may need.
	Leased bool
	path   string
}

// list returns the files in one of the store's folders.
func (s *Store) list(folder string) ([]Entry, error) {
	// A small file still takes a whole block.
	const block = 4096

	files, listErr := os.ReadDir(filepath.Join(s.dir, folder))
	entries := make([]Entry, 0, len(files))
	for _, file := range files {
		info, err := file.Info()
		if err != nil {
			// Another process has removed the file since it was listed.
			continue
		}
		entries = append(entries, Entry{
			Size:     (info.Size() + block - 1) / block * block,
			LastUsed: info.ModTime(),
			path:     filepath.Join(s.dir, folder, file.Name()),
		})
	}
	return entries, listErr
}

// Entries lists the blobs and records, which count towards the disk budget. On the way it deletes the scratch
// files, locks and notes that are out of date.
func (s *Store) Entries() ([]Entry, error) {
	// An import pins its blobs before it releases its lease. Reading leases before pins therefore finds one of the two.
	leased, err := s.oldestLease()
	if err != nil {
		return nil, err
	}
	pins, err := s.Pins()
	if err != nil {
		return nil, err
	}
	pinned := map[string]bool{}
	for _, pin := range pins {
		for _, blob := range pin.Blobs {
			pinned[s.blobPath(blob.Digest)] = true
		}
	}

	tidyErr := s.tidy(leased)
	blobs, blobErr := s.list(blobDir)
	records, recordErr := s.list(recordDir)
	entries := slices.Concat(blobs, records)
	for i := range entries {
		entries[i].Pinned = pinned[entries[i].path]
		entries[i].Leased = !entries[i].LastUsed.Before(leased)
	}
	return entries, errors.Join(tidyErr, blobErr, recordErr)
}

// tidy deletes old notes, and the scratch files and locks from before the oldest lease.
func (s *Store) tidy(leased time.Time) error {
	// Files get their times from a clock that may lag by a tick.
	const tick = 20 * time.Millisecond
	scratch, scratchErr := s.unusedSince(tempDir, leased.Add(-tick))
	for _, file := range scratch {
		_ = os.RemoveAll(file.path)
	}
	locks, _ := s.unusedSince(lockDir, leased.Add(-tick))
	// A lock that was taken after the clock was set back looks older than its holder's lease.
	locks = slices.DeleteFunc(locks, func(lock Entry) bool { return isHeld(lock.path) })
	notes, _ := s.unusedSince(noteDir, s.noteCutoff(time.Now()))
	_, _ = s.Evict(slices.Concat(locks, notes))
	return scratchErr
}

// noteCutoff returns the time of last use before which a note is deleted, about a year ago. Some notes keep a
// step's old pass from being reused, so the cutoff goes by package age, which a jump of the clock does not mislead.
func (s *Store) noteCutoff(now time.Time) time.Time {
	const noteLife = 365 * 24 * time.Hour
	table := NewNotes[age.Readings](s, "clock.v1")
	readings, _ := table.Get("")
	added := readings.Add(now, noteLife)
	if !slices.Equal(added, readings) {
		_ = table.Set("", added)
	}
	return readings.Cutoff(now, noteLife)
}

// isHeld reports whether a live process holds a lock file exclusively.
func isHeld(lock string) bool {
	probe := flock.New(lock, flock.SetFlag(os.O_RDONLY))
	defer probe.Close()
	free, err := probe.TryRLock()
	return err == nil && !free
}

// unusedSince returns the files in one of the store's folders whose last use was before a moment.
func (s *Store) unusedSince(folder string, moment time.Time) ([]Entry, error) {
	entries, err := s.list(folder)
	return slices.DeleteFunc(entries, func(entry Entry) bool { return !entry.LastUsed.Before(moment) }), err
}

// Evict removes those of the entries that are neither pinned nor leased, and have not been used since they were
// listed. It returns the bytes freed.
func (s *Store) Evict(entries []Entry) (freed int64, err error) {
	// Small batches keep running commands from waiting long for the lock.
	const batchSize = 64

	for batch := range slices.Chunk(entries, batchSize) {
		batchErr := s.withExclusiveLock(func() error {
			size, err := removeUnused(batch)
			freed += size
			return err
		})
		err = errors.Join(err, batchErr)
		if errors.Is(batchErr, errBusy) {
			break
		}
	}
	return freed, err
}

// removeUnused does the work of Evict. The caller holds the exclusive lock.
func removeUnused(entries []Entry) (freed int64, err error) {
	for _, entry := range entries {
		if entry.Pinned || entry.Leased {
			continue
		}
		info, err := os.Stat(entry.path)
		if err != nil || !info.ModTime().Equal(entry.LastUsed) {
			continue
		}
		err = os.Remove(entry.path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return freed, err
		}
		freed += entry.Size
	}
	return freed, nil
}
