package cas

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"sync"
	"time"
)

// holderSuffix ends the name of the holder file, which lies beside a lock and describes its holder. The file's
// mtime is the holder's last heartbeat.
const holderSuffix = ".holder"

var errHolderSuspended = errors.New("the holder of the lock is suspended")

// Hold takes a named lock as Lock does, for a job that keeps it for long. Jobs that wait are told who holds the lock.
// If the holder is suspended and the claim is Optional, Hold returns without the lock, and bypassed is true.
func (s *Store) Hold(ctx context.Context, name string, claim Claim) (release func(), bypassed bool, err error) {
	holderFile := s.lockPath(name) + holderSuffix
	waiting, stopWaiting := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	unlock, err := s.Lock(waiting, name, func() {
		holder, _ := readHolder(holderFile)
		claim.Tell(holder)
		watching.Go(func() {
			stopWaiting(watchHolder(waiting, holderFile, holder, claim))
		})
	})
	stopWaiting(nil)
	watching.Wait()
	if err != nil && errors.Is(context.Cause(waiting), errHolderSuspended) {
		return func() {}, true, nil
	}
	if err != nil {
		return nil, false, err
	}

	// If this write fails, as on a full disk, the lock still works. Others then wait without knowing for whom.
	description, _ := json.Marshal(claim.Holder)
	_ = os.WriteFile(holderFile, description, 0o600)
	stopBeating := claim.Beat(func() {
		_ = os.Chtimes(holderFile, time.Time{}, time.Now())
	})
	release = sync.OnceFunc(func() {
		stopBeating()
		_ = os.Remove(holderFile)
		unlock()
	})
	return release, false, nil
}

// readHolder reads a holder file. The Holder is empty if the lock's holder has not written the file yet.
func readHolder(holderFile string) (holder Holder, lastBeat time.Time) {
	description, _ := os.ReadFile(holderFile)
	_ = json.Unmarshal(description, &holder)
	if info, err := os.Stat(holderFile); err == nil {
		lastBeat = info.ModTime()
	}
	return holder, lastBeat
}

// watchHolder tells a waiting claim of each change to the holder that it was last told of. It returns nil when the
// context ends, and errHolderSuspended when an Optional claim need not wait any more.
func watchHolder(ctx context.Context, holderFile string, lastTold Holder, claim Claim) error {
	// Silence is counted in polls. A clock may be wrong, and it runs on while this process is itself suspended.
	const maxSilentPolls = int(MaxSilence / Heartbeat)

	var lastBeat time.Time
	for silentPolls := 0; ; silentPolls++ {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(Heartbeat):
		}
		holder, beat := readHolder(holderFile)
		if !beat.Equal(lastBeat) {
			lastBeat = beat
			silentPolls = 0
		}
		holder.Suspended = silentPolls >= maxSilentPolls
		if holder.Suspended && claim.Optional {
			return errHolderSuspended
		}
		if holder != lastTold && holder.PID != 0 {
			lastTold = holder
			claim.Tell(holder)
		}
	}
}
