package cas

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/store/age"
	"github.com/ingot-ci/ingot/internal/system"
)

// evictLock orders each use of a file against its eviction. Users share it.
const evictLock = "evict.lock"

// alone runs fn while no one uses the store.
func (s *Store) alone(fn func() error) error {
	lock := flock.New(filepath.Join(s.dir, evictLock))
	defer lock.Close()
	taken, err := tryPatiently(lock.TryLock)
	if err != nil {
		return err
	}
	if !taken {
		return fault.WithFix(errBusy, "resume or end it, and try again")
	}
	return fn()
}

// sharing runs fn while nothing is evicted. All goroutines share one open file, which stays
// open, as a cached job alone uses the store a dozen times.
func (s *Store) sharing(fn func() error) (err error) {
	s.users.Lock()
	if s.users.file == nil {
		s.users.file, err = os.OpenFile(filepath.Join(s.dir, evictLock), os.O_RDONLY|os.O_CREATE, 0o600)
	}
	if err == nil && s.users.count == 0 {
		err = s.share()
	}
	if err != nil {
		s.users.Unlock()
		return err
	}
	s.users.count++
	s.users.Unlock()
	defer func() {
		s.users.Lock()
		defer s.users.Unlock()
		s.users.count--
		if s.users.count == 0 {
			_ = system.Unshare(s.users.file)
		}
	}()
	return fn()
}

func (s *Store) touch(paths ...string) error {
	return s.sharing(func() error {
		now := time.Now()
		for _, path := range paths {
			if err := os.Chtimes(path, now, now); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *Store) publish(temp, path string) error {
	return s.sharing(func() error { return os.Rename(temp, path) })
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

func (s *Store) list(sub string) ([]Entry, error) {
	files, err := os.ReadDir(filepath.Join(s.dir, sub))
	entries := make([]Entry, 0, len(files))
	for _, file := range files {
		if info, err := file.Info(); err == nil {
			// A small file still takes a block.
			const block = 4096
			size := (info.Size() + block - 1) / block * block
			entries = append(entries, Entry{
				Size:     size,
				LastUsed: info.ModTime(),
				path:     filepath.Join(s.dir, sub, file.Name()),
			})
		}
	}
	return entries, err
}

// Entries lists the store, and tidies up what counts towards no budget.
func (s *Store) Entries() ([]Entry, error) {
	// Leases come first: an import pins its blobs before it lets go of its lease.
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

// noteCutoff returns the time before which a note was last used over a year ago. Some notes keep
// a step's old pass from coming back, so a clock that is wrong must not take them.
func (s *Store) noteCutoff(now time.Time) time.Time {
	const noteLife = 365 * 24 * time.Hour
	table := NewNotes[age.Readings](s, "clock.v1")
	readings, _ := table.Get("")
	if added := readings.Add(now, noteLife); !slices.Equal(added, readings) {
		_ = table.Set("", added)
	}
	return readings.Cutoff(now, noteLife)
}

func isHeld(lock string) bool {
	probe := flock.New(lock, flock.SetFlag(os.O_RDONLY))
	defer probe.Close()
	free, err := probe.TryRLock()
	return err == nil && !free
}

func (s *Store) unusedSince(sub string, moment time.Time) ([]Entry, error) {
	entries, err := s.list(sub)
	return slices.DeleteFunc(entries, func(e Entry) bool { return !e.LastUsed.Before(moment) }), err
}

// Evict removes entries that are neither pinned nor leased, nor used since
// they were listed. It returns the bytes freed.
func (s *Store) Evict(entries []Entry) (freed int64, err error) {
	// Small batches keep running commands from waiting for the lock.
	for batch := range slices.Chunk(entries, 64) {
		err = errors.Join(err, s.alone(func() error {
			for _, entry := range batch {
				info, err := os.Stat(entry.path)
				if entry.Pinned || entry.Leased || err != nil || !info.ModTime().Equal(entry.LastUsed) {
					continue
				}
				if err := os.Remove(entry.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
					return err
				}
				freed += entry.Size
			}
			return nil
		}))
		if errors.Is(err, errBusy) {
			break
		}
	}
	return freed, err
}
