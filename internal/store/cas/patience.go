package cas

import (
	"errors"
	"time"

	"github.com/ingot-ci/ingot/internal/system"
)

// errBusy is the error of an eviction that cannot have the store to itself.
var errBusy = errors.New("a command that is suspended is in the middle of using the store")

// tryPatiently gives up on the evictLock once its holder must be suspended, as each has it for only a moment.
func tryPatiently(try func() (bool, error)) (taken bool, err error) {
	const pause = time.Millisecond
	for range MaxSilence / pause {
		taken, err = try()
		if taken || err != nil {
			break
		}
		time.Sleep(pause)
	}
	return taken, err
}

// share goes on without the evictLock if an eviction is suspended. When that resumes,
// it may remove the one file that it had already looked at, which is then a miss.
func (s *Store) share() error {
	try := func() (bool, error) { return system.TryShare(s.users.file) }
	taken, err := try()
	if !taken && err == nil && !s.users.gaveUp {
		taken, err = tryPatiently(try)
	}
	s.users.gaveUp = !taken
	return err
}
