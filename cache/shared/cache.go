// Package shared keeps results, steps and cache mounts in a folder or a
// registry, for other machines. Whatever goes wrong there is a warning and a miss.
package shared

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/images/distribution"
	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/internal/keys/signing"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

const parallelRequests = 16

// Options describes a run's use of a shared cache.
type Options struct {
	// Address only names the cache if there is a Place.
	Address   string
	Storage   Storage
	Namespace cache.Namespace
	Blobs     *cas.Store
	// Signer may be nil. Its key is trusted too.
	Signer  *signing.Key
	Trusted []keys.Public
	// Timeout is how long the cache may stay silent.
	Timeout time.Duration
	// Events gets warnings and progress, from any goroutine.
	Events func(job.Event)
}

// Cache is one run's view of a shared cache. It is safe for concurrent use.
type Cache struct {
	Options
	downloads, uploads *lane

	mu sync.Mutex
	// unreadable and unwritable are set at the first such failure, after which nothing waits for it again.
	unreadable, unwritable bool
	slowAnswers            int
	// written is set once an entry has been uploaded. Until then, denied says that a lookup was denied.
	// That may only mean that the repository is yet to be made, so it is left to the first upload to tell.
	written, denied bool
	// wary is set once a result has been withdrawn.
	wary   bool
	warned map[string]bool
	// promised holds the blobs that results name, and lost those that could not be had.
	promised map[digest.Digest]ocispec.Descriptor
	lost     map[digest.Digest]bool
	sent     map[kind]int
	sentSize int64
}

// Open asks nothing of the cache yet.
func Open(options Options) (_ *Cache, err error) {
	if options.Storage == nil {
		options.Storage, err = openBackend(options.Address, options.Timeout)
		options.Address = cmp.Or(Folder(options.Address), options.Address)
	}
	if options.Signer != nil {
		options.Trusted = append(options.Trusted, options.Signer.Public())
	}
	return &Cache{
		Options: options, warned: map[string]bool{}, sent: map[kind]int{}, downloads: newLane(), uploads: newLane(),
		promised: map[digest.Digest]ocispec.Descriptor{}, lost: map[digest.Digest]bool{},
	}, err
}

// Warn says something once.
func (c *Cache) Warn(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	c.mu.Lock()
	said := c.warned[message]
	c.warned[message] = true
	c.mu.Unlock()
	if !said {
		c.Events(job.Notice{Message: message, Warning: true})
	}
}

// giveUp stops all reading, or all writing. A cache that cannot be read is not written either.
func (c *Cache) giveUp(ctx context.Context, flag *bool, what string, cause error) {
	if ctx.Err() != nil {
		return
	}
	c.mu.Lock()
	before := *flag
	*flag, c.unwritable = true, true
	c.mu.Unlock()
	if !before {
		c.Warn("the shared cache %s cannot be %s: %v; going on without that", c.Address, what, cause)
	}
}

// Writable reports whether this run uploads anything. The Cache may be nil.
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

// names returns where to look, in order. Only a run's own scope is ever written.
func (c *Cache) names(k kind, key string, fallBack bool) (names []name) {
	if c.Namespace.Scope != cache.Local {
		names = append(names, nameIn(c.Namespace, k, key))
	}
	if fallBack && c.Namespace.Scope != cache.Trusted {
		names = append(names, nameIn(c.Namespace.Trusted(), k, key))
	}
	return names
}

// copyOf is this home's copy of an entry. It is checked like the original each
// time, so that it stops counting when its key is no longer trusted.
func (c *Cache) copyOf(n name) cas.Record { return c.Blobs.Record("shared.v1", c.Address+n.String()) }

func (c *Cache) ask(ctx context.Context, n name) (data []byte, found bool) {
	c.mu.Lock()
	hopeless := c.unreadable || c.denied && !c.written
	mayBeNew := !c.written
	c.mu.Unlock()
	if hopeless {
		return nil, false
	}
	began := time.Now()
	data, err := bounded(ctx, c.Timeout, 0,
		func(ctx context.Context, _ func()) ([]byte, error) { return c.Storage.Entry(ctx, n.tag()) })
	if errors.Is(err, errDenied) && mayBeNew && c.Writable() {
		c.mu.Lock()
		c.denied = true
		c.mu.Unlock()
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.giveUp(ctx, &c.unreadable, "read", err)
	}
	// Each job asks, so answers that come just in time would add up.
	c.mu.Lock()
	if time.Since(began) > c.Timeout/2 {
		c.slowAnswers++
	}
	tooSlow := c.slowAnswers > 2
	c.mu.Unlock()
	if tooSlow {
		c.giveUp(ctx, &c.unreadable, "read", fmt.Errorf("it takes more than %s to answer", c.Timeout/2))
	}
	return data, err == nil
}

// decode returns the record of an entry that may be believed.
func decode[T any](ctx context.Context, c *Cache, n name, entry []byte) (record T, ok bool) {
	blob, err := checkEntry(entry, n, c.Trusted)
	if err == nil && !c.Fetch(ctx, "", blob) {
		return record, false
	}
	var data []byte
	if err == nil {
		data, err = c.Blobs.Get(blob.Digest)
	}
	if err == nil && json.Unmarshal(data, &record) != nil {
		err = errors.New("its record is malformed")
	}
	if err != nil {
		c.Warn("ignoring a %s entry of the shared cache: %v", n.Scope, err)
	}
	return record, err == nil
}

// find returns the first record under the names that usable accepts.
func find[T any](ctx context.Context, c *Cache, names []name, usable func(*T) bool) *T {
	for _, n := range names {
		if entry, found := c.ask(ctx, n); found {
			if record, ok := decode[T](ctx, c, n, entry); ok && usable(&record) {
				if n.Kind == resultKind {
					_ = c.copyOf(n).Write(entry)
				}
				return &record
			}
		}
	}
	return nil
}

// put writes an entry after its blobs, so that it is found whole or not at all.
func put[T any](
	ctx context.Context,
	c *Cache,
	k kind,
	key, what string,
	record T,
	blobs []ocispec.Descriptor,
) (sent bool) {
	if !c.Writable() {
		return false
	}
	n := c.names(k, key, false)[0]
	data, err := marshalRecord(record)
	var stored ocispec.Descriptor
	if err == nil {
		stored, err = c.Blobs.Put(ocispec.MediaTypeImageConfig, data)
	}
	if err == nil {
		data, err = newEntry(n, stored, blobs, c.Signer)
	}
	if err == nil {
		err = c.send(ctx, what, append(blobs, stored))
	}
	if err == nil {
		_, err = bounded(ctx, c.Timeout, 0,
			func(ctx context.Context, _ func()) (bool, error) { return true, c.Storage.PutEntry(ctx, n.tag(), data) })
	}
	if errors.Is(err, distribution.ErrImmutable) {
		c.Warn("the shared cache %s keeps its first entry under each name, as its tags are immutable; "+
			"exempt the repository from that rule", c.Address)
		return false
	}
	if err != nil {
		c.giveUp(ctx, &c.unwritable, "written", err)
		return false
	}
	if k == resultKind {
		_ = c.copyOf(n).Write(data)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.written = true
	c.sent[k]++
	return true
}
