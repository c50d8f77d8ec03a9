package cas

import (
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// Lease protects from eviction all that is used or written while it is held.
// It ends with its process at the latest.
type Lease struct {
	lock *flock.Flock
}

// Lease takes a lease under a name that no other process uses.
func (s *Store) Lease(name string) (*Lease, error) {
	lease := &Lease{lock: flock.New(filepath.Join(s.dir, leaseDir, name))}
	// Under the lock, eviction cannot take the new file for a dead process's.
	return lease, s.sharing(lease.lock.Lock)
}

// Release ends the lease.
func (l *Lease) Release() {
	_ = os.Remove(l.lock.Path())
	_ = l.lock.Close()
}

// Leased reports whether a live process holds the lease of that name.
func (s *Store) Leased(name string) bool {
	probe := flock.New(filepath.Join(s.dir, leaseDir, name), flock.SetFlag(os.O_RDONLY))
	defer probe.Close()
	free, err := probe.TryRLock()
	return err == nil && !free
}

// oldestLease returns when the oldest live lease began, or else the present.
func (s *Store) oldestLease() (time.Time, error) {
	oldest := time.Now()
	err := s.alone(func() error {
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
