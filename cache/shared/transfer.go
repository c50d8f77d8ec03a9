package shared

import (
	"context"
	"io"
	"sync"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/semaphore"

	"github.com/ingot-ci/ingot/job"
)

const (
	// parallelBlobs limits the blobs of one record that are transferred at a time, and the large blobs of a whole run.
	parallelBlobs = 4
	// largeTransfer is the size from which a transfer waits for a slot and reports its progress.
	largeTransfer = 1 << 20
	// progressInterval is the least time between two events about one transfer.
	progressInterval = 100 * time.Millisecond
)

// transferLimiter limits a run's transfers in one direction. A transfer waits here before its watchdog starts, so the
// cache is not blamed for being slow when the run's own transfers use all the bandwidth.
type transferLimiter struct {
	// blobLocks holds a *sync.Mutex for each digest, so that no blob is transferred twice at the same time.
	blobLocks *sync.Map
	// slots limits the large transfers of all jobs together, as each of them has to keep up minSpeed.
	slots *semaphore.Weighted
}

func newTransferLimiter() transferLimiter {
	return transferLimiter{blobLocks: &sync.Map{}, slots: semaphore.NewWeighted(parallelBlobs)}
}

// acquire waits until a blob may be transferred. The caller calls release when the transfer has ended.
func (l transferLimiter) acquire(ctx context.Context, blob ocispec.Descriptor) (release func(), err error) {
	entry, _ := l.blobLocks.LoadOrStore(blob.Digest, &sync.Mutex{})
	lock := entry.(*sync.Mutex)
	lock.Lock()
	// A small blob, such as a record or a log, does not wait behind archives.
	if blob.Size < largeTransfer {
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

// progressMeter emits events about the transfer of a set of blobs. It is safe for concurrent use.
type progressMeter struct {
	events func(job.Event)

	mu        sync.Mutex
	progress  job.Sharing
	lastEvent time.Time
	// isSilent is true for a small transfer, and once the transfer has ended.
	isSilent bool
}

func (c *Cache) newMeter(what string, isUpload bool, blobs []ocispec.Descriptor) *progressMeter {
	progress := job.Sharing{What: what, Upload: isUpload}
	for _, blob := range blobs {
		progress.Total += blob.Size
	}
	return &progressMeter{events: c.Events, progress: progress, isSilent: progress.Total < largeTransfer}
}

// watch returns a reader of a blob's content that reports each read to the meter, and to a watchdog's progress.
func (m *progressMeter) watch(ctx context.Context, content io.ReadCloser, progress func()) io.ReadCloser {
	onRead := func(n int) {
		progress()
		m.add(n)
	}
	return progressReader{ReadCloser: content, ctx: ctx, onRead: onRead}
}

func (m *progressMeter) add(n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.isSilent && time.Since(m.lastEvent) > progressInterval {
		m.events(m.progress)
		m.lastEvent = time.Now()
	}
	// A display takes Done == 0 for the start of a transfer and Done == Total for its end, so only the first and the
	// last event may have those values.
	done := m.progress.Done + int64(n)
	m.progress.Done = max(1, min(done, m.progress.Total-1))
}

// end emits the last event, if the meter has emitted any. It must be called whether or not the transfer has succeeded.
func (m *progressMeter) end() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.progress.Done = m.progress.Total
	if !m.isSilent && !m.lastEvent.IsZero() {
		m.events(m.progress)
	}
	m.isSilent = true
}
