package cas

import (
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// Lease protects from eviction every file that is used or written while the lease is held. It is a locked file, so
// it ends with its process at the latest.
type Lease struct {
	lock *flock.Flock
}

// Lease takes a lease under a name that no other process uses.
func (s *Store) Lease(name string) (*Lease, error) {
	lease := &Lease{lock: flock.New(filepath.Join(s.dir, leaseDir, name))}
	// The file exists for a moment before it is locked. An eviction in that moment would take it for the lease
	// of a dead process, so the shared lock keeps evictions out.
	return lease, s.withSharedLock(lease.lock.Lock)
}

// Release ends the lease.
func (l *Lease) Release() {
	_ = os.Remove(l.lock.Path())
	_ = l.lock.Close()
}

// Leased reports whether a live process holds the lease of that name.
func (s *Store) Leased(name string) bool {
	return isHeld(filepath.Join(s.dir, leaseDir, name))
}

// oldestLease returns when the oldest live lease began, or the present time if there is none. It removes the leases
// of dead processes.
func (s *Store) oldestLease() (time.Time, error) {
	oldest := time.Now()
	err := s.withExclusiveLock(func() error {
		leases, err := s.list(leaseDir)
		for _, lease := range leases {
			if !s.Leased(filepath.Base(lease.path)) {
				_ = os.Remove(lease.path)
			} else if lease.LastUsed.Before(oldest) {
				oldest = lease.LastUsed
			}
		}
		return err
	})
	return oldest, err
}
