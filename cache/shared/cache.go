// Package shared exchanges the results of jobs, the filesystems of steps and the contents of cache mounts with other
// machines, through a folder or a registry.
//
// A shared cache only saves time, so whatever goes wrong with it is a warning and a miss. It is not trusted either:
// each blob is checked against its digest, and an entry of the trusted scope counts only if a trusted key signed it.
//
// This package is not stable: only pipeline and job keep their exported names.
package shared

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/internal/keys/signing"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// Options describes a run's use of a shared cache.
type Options struct {
	// Address is the cache's folder or registry. If Storage is set, Address is only the cache's name in messages and
	// in the home's records.
	Address string
	// Storage may be nil, in which case Open opens the Address.
	Storage   Storage
	Namespace cache.Namespace
	// Blobs is the local store. Downloads go into it, and uploads come from it.
	Blobs *cas.Store
	// Signer signs the entries of a trusted run. It may be nil. Its own key counts as one of Trusted.
	Signer *signing.Key
	// Trusted holds the keys whose signatures are accepted on entries of the trusted scope.
	Trusted []keys.Public
	// Timeout is how long a request to the cache may go without progress.
	Timeout time.Duration
	// Events gets warnings and progress, from any goroutine.
	Events func(job.Event)
}

// Cache is one run's view of a shared cache. It is safe for concurrent use.
type Cache struct {
	Options
	downloads transferLimiter
	uploads   transferLimiter

	mu sync.Mutex
	// unreadable and unwritable are set at the first failure to read or to write. The run then stops trying, so that
	// a dead cache costs one time-out and not one for each job.
	unreadable bool
	unwritable bool
	// slowAnswers counts the lookups that took more than half of the time-out.
	slowAnswers int
	// hasWritten is set once an entry has been uploaded.
	hasWritten bool
	// lookupDenied is set if a registry has denied a lookup before the first upload. Some registries give that answer
	// for a repository that does not exist yet, so only the first upload shows whether access is really denied.
	lookupDenied bool
	// fetchesEagerly is set once a deferred blob could not be fetched. From then on, Result defers none.
	fetchesEagerly bool
	// warned holds the warnings that have been emitted.
	warned map[string]bool
	// deferred holds the large blobs of the results that Result has returned, which FetchDeferred downloads on demand.
	deferred map[digest.Digest]ocispec.Descriptor
	// lost holds the blobs that the storage has turned out to lack, or whose stored copy is damaged.
	lost map[digest.Digest]bool
	// sentEntries and sentBytes count what has been uploaded since the last summary.
	sentEntries map[kind]int
	sentBytes   int64
}

// Open returns a run's view of a shared cache. It checks the address, and makes no request.
func Open(options Options) (*Cache, error) {
	if options.Storage == nil {
		storage, err := openStorage(options.Address, options.Timeout)
		if err != nil {
			return nil, err
		}
		options.Storage = storage
		if dir := Folder(options.Address); dir != "" {
			options.Address = dir
		}
	}
	if options.Signer != nil {
		options.Trusted = append(options.Trusted, options.Signer.Public())
	}

	return &Cache{
		Options:     options,
		downloads:   newTransferLimiter(),
		uploads:     newTransferLimiter(),
		warned:      map[string]bool{},
		deferred:    map[digest.Digest]ocispec.Descriptor{},
		lost:        map[digest.Digest]bool{},
		sentEntries: map[kind]int{},
	}, nil
}

// Warn emits a warning, unless the run has already emitted the same warning.
func (c *Cache) Warn(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	c.mu.Lock()
	isRepeated := c.warned[message]
	c.warned[message] = true
	c.mu.Unlock()

	if !isRepeated {
		c.Events(job.Notice{Message: message, Warning: true})
	}
}

// stopReading ends the run's use of the cache after a failure to read. A cache that cannot be read is not written
// either. If the context has ended, the failure is not the cache's fault, and stopReading does nothing.
func (c *Cache) stopReading(ctx context.Context, cause error) {
	if ctx.Err() != nil {
		return
	}
	c.mu.Lock()
	isFirstFailure := !c.unreadable
	c.unreadable = true
	c.unwritable = true
	c.mu.Unlock()

	if isFirstFailure {
		c.Warn("the shared cache %s cannot be read: %v; going on without that", c.Address, cause)
	}
}

// stopWriting ends the run's uploads after a failure to write, unless the context has ended.
func (c *Cache) stopWriting(ctx context.Context, cause error) {
	if ctx.Err() != nil {
		return
	}
	c.mu.Lock()
	isFirstFailure := !c.unwritable
	c.unwritable = true
	c.mu.Unlock()

	if isFirstFailure {
		c.Warn("the shared cache %s cannot be written: %v; going on without that", c.Address, cause)
	}
}

// Writable reports whether the run uploads anything. A run in the local scope never does. The Cache may be nil.
func (c *Cache) Writable() bool {
	if c == nil || c.Namespace.Scope == cache.Local {
		return false
	}
	if c.Namespace.Scope == cache.Trusted && c.Signer == nil {
		c.Warn("nothing is uploaded to the shared cache, as a trusted run needs --sign-key for that")
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.unwritable
}
