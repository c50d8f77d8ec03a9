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

// Lock takes a named lock among all users of the store. It calls waiting once
// if it has to wait. The lock ends with its process at the latest. The caller holds a Lease.
func (s *Store) Lock(ctx context.Context, name string, waiting func()) (release func(), err error) {
	lock := flock.New(s.lockPath(name))
	// If eviction removed the file while it is in use, the next caller would lock another.
	if err := s.touch(lock.Path()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	taken, err := lock.TryLock()
	if err == nil && !taken {
		waiting()
		_, err = lock.TryLockContext(ctx, 20*time.Millisecond)
	}
	return func() { _ = lock.Close() }, err
}
