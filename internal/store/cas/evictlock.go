package cas

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/system"
)

// evictLockFile names the lock that keeps a file from being evicted in the moment in which it is used. Whoever
// uses a file takes the lock shared, and whoever evicts takes it exclusively.
const evictLockFile = "evict.lock"

// errBusy is the error of an eviction that cannot get the exclusive lock.
var errBusy = errors.New("a command that is suspended is in the middle of using the store")

// sharedLock is this process's shared hold on the eviction lock. All goroutines use one file, which stays open,
// because even a cached job takes the lock a dozen times.
type sharedLock struct {
	path string

	mu   sync.Mutex
	file *os.File
	// users counts the goroutines that are between acquire and release.
	users int
	// gaveUp is true after a wait for the lock has timed out, until the lock is taken again. It spares
	// each later use the same wait.
	gaveUp bool
}

// acquire takes the lock for one goroutine.
//
// If the process that evicts is suspended, acquire returns without the lock. When that process resumes, it may
// remove the one file that it had already examined, and the cost is a cache miss.
func (l *sharedLock) acquire() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file == nil {
		file, err := os.OpenFile(l.path, os.O_RDONLY|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		l.file = file
	}

	if l.users == 0 {
		try := func() (bool, error) { return system.TryShare(l.file) }
		taken, err := try()
		if !taken && err == nil && !l.gaveUp {
			taken, err = retryLock(try)
		}
		l.gaveUp = !taken
		if err != nil {
			return err
		}
	}
	l.users++
	return nil
}

func (l *sharedLock) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.users--
	if l.users == 0 {
		_ = system.Unshare(l.file)
	}
}

// withSharedLock calls use while nothing is evicted.
func (s *Store) withSharedLock(use func() error) error {
	if err := s.shared.acquire(); err != nil {
		return err
	}
	defer s.shared.release()
	return use()
}

// withExclusiveLock calls evict while no process uses a file of the store.
func (s *Store) withExclusiveLock(evict func() error) error {
	lock := flock.New(filepath.Join(s.dir, evictLockFile))
	defer lock.Close()
	taken, err := retryLock(lock.TryLock)
	if err != nil {
		return err
	}
	if !taken {
		return fault.WithFix(errBusy, "resume or end it, and try again")
	}
	return evict()
}

// retryLock tries for the eviction lock until MaxSilence has passed. Everyone holds that lock for only a
// moment, so a holder that keeps it for longer must be suspended.
func retryLock(try func() (bool, error)) (bool, error) {
	const pause = time.Millisecond
	for range MaxSilence / pause {
		taken, err := try()
		if taken || err != nil {
			return taken, err
		}
		time.Sleep(pause)
	}
	return false, nil
}
