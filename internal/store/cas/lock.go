package cas

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/opencontainers/go-digest"
)

func (s *Store) lockPath(name string) string {
	return filepath.Join(s.dir, lockDir, digest.FromString(name).Encoded())
}

// Lock takes a named lock that all processes on the store share. If it has to wait, it calls waiting once. The
// lock ends with its process at the latest. The caller must hold a Lease, which keeps the lock's file.
func (s *Store) Lock(ctx context.Context, name string, waiting func()) (release func(), err error) {
	const pollInterval = 20 * time.Millisecond

	lock := flock.New(s.lockPath(name))
	// If eviction removed the file while it is locked, the next caller would make and lock a new file.
	err = s.touch(lock.Path())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	taken, err := lock.TryLock()
	if err == nil && !taken {
		waiting()
		_, err = lock.TryLockContext(ctx, pollInterval)
	}
	return func() { _ = lock.Close() }, err
}
