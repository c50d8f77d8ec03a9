package cas

import (
	"context"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/opencontainers/go-digest"
)

// Lock takes a named lock among all users of the store. It calls waiting once
// if it has to wait. The lock ends with its process at the latest.
func (s *Store) Lock(ctx context.Context, name string, waiting func()) (release func(), err error) {
	lock := flock.New(filepath.Join(s.dir, lockDir, digest.FromString(name).Encoded()))
	taken, err := lock.TryLock()
	if err == nil && !taken {
		waiting()
		_, err = lock.TryLockContext(ctx, 20*time.Millisecond)
	}
	return func() { _ = lock.Close() }, err
}
