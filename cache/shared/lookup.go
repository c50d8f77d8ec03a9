package shared

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

// maxSlowAnswers is how many lookups may take more than half of the time-out before a run stops reading. Each job makes
// lookups, so answers that all come just in time would add up to a long wait.
const maxSlowAnswers = 2

// namesInOwnScope returns the name of an entry in the run's own scope. It returns none for the local scope, which has
// no entries.
func (c *Cache) namesInOwnScope(kind kind, key string) []entryName {
	if c.Namespace.Scope == cache.Local {
		return nil
	}
	return []entryName{nameIn(c.Namespace, kind, key)}
}

// readableNames returns the names under which to look for an entry: in the run's own scope, then in the trusted scope.
func (c *Cache) readableNames(kind kind, key string) []entryName {
	names := c.namesInOwnScope(kind, key)
	if c.Namespace.Scope != cache.Trusted {
		names = append(names, nameIn(c.Namespace.Trusted(), kind, key))
	}
	return names
}

// localCopy returns this home's copy of a result's entry, which saves a request. The copy is checked like the original
// at each use, so it stops counting when its signer is no longer trusted.
func (c *Cache) localCopy(name entryName) cas.Record {
	return c.Blobs.Record("shared.v1", c.Address+name.String())
}

// getEntry downloads an entry, without checking it. found is false if the entry is absent or cannot be read.
func (c *Cache) getEntry(ctx context.Context, name entryName) (entry []byte, found bool) {
	c.mu.Lock()
	hasWritten := c.hasWritten
	isPointless := c.unreadable || (c.lookupDenied && !hasWritten)
	c.mu.Unlock()
	if isPointless {
		return nil, false
	}

	began := time.Now()
	entry, err := readEntry(ctx, c.Storage, c.Timeout, name.tag())
	if errors.Is(err, errDenied) && !hasWritten && c.Writable() {
		c.mu.Lock()
		c.lookupDenied = true
		c.mu.Unlock()
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.stopReading(ctx, err)
	}
	c.noteAnswerTime(ctx, time.Since(began))
	return entry, err == nil
}

// noteAnswerTime stops reading if too many lookups have been slow.
func (c *Cache) noteAnswerTime(ctx context.Context, took time.Duration) {
	slow := c.Timeout / 2
	c.mu.Lock()
	if took > slow {
		c.slowAnswers++
	}
	isTooSlow := c.slowAnswers > maxSlowAnswers
	c.mu.Unlock()

	if isTooSlow {
		c.stopReading(ctx, fmt.Errorf("it takes more than %s to answer", slow))
	}
}

// loadRecord checks an entry that was found under a name, and downloads its record. It returns nil, after a warning, if
// the entry fails its checks or its record cannot be downloaded.
func loadRecord[T any](ctx context.Context, c *Cache, name entryName, entry []byte) *T {
	ignore := func(cause error) *T {
		c.Warn("ignoring a %s entry of the shared cache: %v", name.Scope, cause)
		return nil
	}

	blob, err := checkEntry(entry, name, c.Trusted)
	if err != nil {
		return ignore(err)
	}
	// Fetch gives its own warning.
	if !c.Fetch(ctx, "", blob) {
		return nil
	}
	data, err := c.Blobs.Get(blob.Digest)
	if err != nil {
		return ignore(err)
	}
	record := new(T)
	if err := json.Unmarshal(data, record); err != nil {
		return ignore(errors.New("its record is malformed"))
	}
	return record
}

// findRecord returns the first usable record under the given names, or nil.
func findRecord[T any](ctx context.Context, c *Cache, names []entryName, isUsable func(*T) bool) *T {
	for _, name := range names {
		entry, found := c.getEntry(ctx, name)
		if !found {
			continue
		}
		record := loadRecord[T](ctx, c, name, entry)
		if record == nil || !isUsable(record) {
			continue
		}
		if name.Kind == resultKind {
			_ = c.localCopy(name).Write(entry)
		}
		return record
	}
	return nil
}
