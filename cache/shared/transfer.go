package shared

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/ingot-ci/ingot/images/distribution"
	"github.com/ingot-ci/ingot/job"
)

const parallelBlobs = 4

// lane is one direction of the traffic with a cache. A transfer waits here, before
// its timers start, so that the cache is not blamed for the run's other transfers.
type lane struct {
	// blobs holds a *sync.Mutex for each digest, so that no blob travels twice at once.
	blobs sync.Map
	// slots bounds the large transfers of all jobs together, as each has to keep up a speed.
	slots *semaphore.Weighted
}

func newLane() *lane { return &lane{slots: semaphore.NewWeighted(parallelBlobs)} }

// enter waits until a blob may travel. The caller calls leave when it has.
func (l *lane) enter(ctx context.Context, blob ocispec.Descriptor) (leave func(), err error) {
	entry, _ := l.blobs.LoadOrStore(blob.Digest, &sync.Mutex{})
	lock := entry.(*sync.Mutex)
	lock.Lock()
	// A record or a log does not wait behind archives.
	if blob.Size < slowest {
		return lock.Unlock, nil
	}
	if err := l.slots.Acquire(ctx, 1); err != nil {
		lock.Unlock()
		return nil, err
	}
	return func() {
		l.slots.Release(1)
		lock.Unlock()
	}, nil
}

// meter turns the bytes of one transfer into events. A small one has none.
type meter struct {
	events func(job.Event)
	mu     sync.Mutex
	job.Sharing
	told  time.Time
	ended bool
}

func (c *Cache) newMeter(what string, upload bool, blobs []ocispec.Descriptor) *meter {
	m := &meter{events: c.Events, Sharing: job.Sharing{What: what, Upload: upload}}
	for _, blob := range blobs {
		m.Total += blob.Size
	}
	m.ended = m.Total < 1<<20
	return m
}

func (m *meter) add(n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.ended && time.Since(m.told) > 100*time.Millisecond {
		m.events(m.Sharing)
		m.told = time.Now()
	}
	m.Done = max(1, min(m.Done+int64(n), m.Total-1))
}

func (m *meter) end() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.Done = m.Total
	if !m.ended && !m.told.IsZero() {
		m.events(m.Sharing)
	}
	m.ended = true
}

// Fetch brings blobs into the store, and reports whether all are there.
func (c *Cache) Fetch(ctx context.Context, what string, blobs ...ocispec.Descriptor) bool {
	blobs = slices.DeleteFunc(slices.Clone(blobs), func(blob ocispec.Descriptor) bool { return c.Blobs.Keep(blob) })
	progress := c.newMeter(what, false, blobs)
	defer progress.end()
	var group errgroup.Group
	group.SetLimit(parallelBlobs)
	for _, blob := range blobs {
		group.Go(func() error { return c.fetch(ctx, blob, progress) })
	}
	return group.Wait() == nil
}

func (c *Cache) fetch(ctx context.Context, blob ocispec.Descriptor, progress *meter) error {
	leave, err := c.downloads.enter(ctx, blob)
	if err != nil {
		return err
	}
	defer leave()
	if c.Blobs.Keep(blob) {
		return nil
	} else if blob.Digest.Validate() != nil || !c.mayHave(blob) {
		return fs.ErrNotExist
	}
	_, err = bounded(ctx, c.Timeout, blob.Size, func(ctx context.Context, alive func()) (ocispec.Descriptor, error) {
		content, err := c.Storage.Blob(ctx, blob)
		if err != nil {
			return blob, err
		}
		defer content.Close()
		return c.Blobs.Write(blob.MediaType, func(w io.Writer) error {
			verifier := blob.Digest.Verifier()
			n, err := io.Copy(io.MultiWriter(w, verifier), io.LimitReader(metered{content, ctx, func(n int) {
				alive()
				progress.add(n)
			}}, blob.Size))
			if err == nil && (n != blob.Size || !verifier.Verified()) {
				return distribution.ErrMismatch
			}
			return err
		})
	})
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, distribution.ErrMismatch):
		c.mu.Lock()
		c.lost[blob.Digest] = true
		c.mu.Unlock()
		c.Warn("the shared cache lacks a blob that one of its entries names, or has a damaged one; making it afresh")
	case err != nil:
		c.giveUp(ctx, &c.unreadable, "read", err)
	}
	return err
}

func (c *Cache) mayHave(blob ocispec.Descriptor) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.unreadable && !c.lost[blob.Digest]
}

func (c *Cache) send(ctx context.Context, what string, blobs []ocispec.Descriptor) error {
	progress := c.newMeter(what, true, blobs)
	defer progress.end()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelBlobs)
	for _, blob := range blobs {
		group.Go(func() error {
			leave, err := c.uploads.enter(ctx, blob)
			if err != nil {
				return err
			}
			defer leave()
			_, err = bounded(ctx, c.Timeout, blob.Size, func(ctx context.Context, alive func()) (bool, error) {
				return true, c.Storage.PutBlob(ctx, blob, !c.mayHave(blob), func() (io.ReadCloser, error) {
					content, err := c.Blobs.Reader(blob.Digest)
					c.mu.Lock()
					c.sentSize += blob.Size
					c.mu.Unlock()
					return metered{content, ctx, func(n int) {
						alive()
						progress.add(n)
					}}, err
				})
			})
			return err
		})
	}
	return group.Wait()
}

// TakeUploadSummary describes what has been uploaded since the last call, or is empty.
func (c *Cache) TakeUploadSummary() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var parts []string
	for _, k := range []struct {
		kind
		one, many string
	}{{resultKind, "result", "results"}, {stepKind, "step", "steps"}, {mountKind, "cache mount", "cache mounts"}} {
		if count := c.sent[k.kind]; count == 1 {
			parts = append(parts, "1 "+k.one)
		} else if count > 1 {
			parts = append(parts, fmt.Sprint(count, " ", k.many))
		}
	}
	clear(c.sent)
	if len(parts) == 0 {
		return ""
	}
	defer func() { c.sentSize = 0 }()
	return fmt.Sprintf("uploaded %s to the shared cache (%s)", strings.Join(parts, ", "),
		humanize.Bytes(uint64(c.sentSize)))
}
