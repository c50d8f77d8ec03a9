package cas

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"sync"
	"time"
)

// holderSuffix names the file beside a lock that describes its holder. Its mtime is the last heartbeat.
const holderSuffix = ".holder"

var errHolderSuspended = errors.New("the holder of the lock is suspended")

// Hold is Lock for a lock that is held for long. Those who wait learn who has it. If the claim
// is Optional and that one is suspended, Hold overtakes it, and returns without the lock.
func (s *Store) Hold(ctx context.Context, name string, claim Claim) (release func(), overtook bool, err error) {
	note := s.lockPath(name) + holderSuffix
	waiting, stopWaiting := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	unlock, err := s.Lock(waiting, name, func() {
		holder, _ := readHolder(note)
		claim.Tell(holder)
		watching.Go(func() { stopWaiting(watchHolder(waiting, note, holder, claim)) })
	})
	stopWaiting(nil)
	watching.Wait()
	if err != nil && errors.Is(context.Cause(waiting), errHolderSuspended) {
		return func() {}, true, nil
	}
	if err != nil {
		return nil, false, err
	}

	// On a full disk, others wait without knowing for whom.
	described, _ := json.Marshal(claim.Holder)
	_ = os.WriteFile(note, described, 0o600)
	stopBeating := claim.Beat(func() { _ = os.Chtimes(note, time.Time{}, time.Now()) })
	return sync.OnceFunc(func() {
		stopBeating()
		_ = os.Remove(note)
		unlock()
	}), false, nil
}

// readHolder returns an empty Holder where none has described itself yet.
func readHolder(note string) (holder Holder, lastBeat time.Time) {
	described, _ := os.ReadFile(note)
	_ = json.Unmarshal(described, &holder)
	if info, err := os.Stat(note); err == nil {
		lastBeat = info.ModTime()
	}
	return holder, lastBeat
}

// watchHolder passes on news of the holder until the context ends, or until the claim need not wait any more.
func watchHolder(ctx context.Context, note string, told Holder, claim Claim) error {
	// Counting looks, and not reading a clock, allows for a wrong clock and for the suspension of this process.
	const maxSilentLooks = int(MaxSilence / Heartbeat)
	var lastBeat time.Time
	for silentLooks := 0; ; silentLooks++ {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(Heartbeat):
		}
		holder, beat := readHolder(note)
		if !beat.Equal(lastBeat) {
			lastBeat = beat
			silentLooks = 0
		}
		holder.Suspended = silentLooks >= maxSilentLooks
		if holder.Suspended && claim.Optional {
			return errHolderSuspended
		}
		if holder != told && holder.PID != 0 {
			told = holder
			claim.Tell(holder)
		}
	}
}
