package shared

import (
	"context"
	"sync"
)

// parallelUploads is low, to leave most of the machine to the jobs.
const parallelUploads = 4

// Uploads runs one run's uploads to the shared cache in the background, so that no job waits for them.
type Uploads struct {
	ctx     context.Context
	slots   chan struct{}
	running sync.WaitGroup

	mu sync.Mutex
	// deferred holds the uploads that Finish starts, by name.
	deferred map[string]func(context.Context)
}

// NewUploads returns an empty queue. The end of the context cancels its uploads.
func NewUploads(ctx context.Context) *Uploads {
	return &Uploads{
		ctx:      ctx,
		slots:    make(chan struct{}, parallelUploads),
		deferred: map[string]func(context.Context){},
	}
}

// Go starts an upload as soon as a slot is free.
func (u *Uploads) Go(upload func(context.Context)) {
	u.running.Go(func() {
		u.slots <- struct{}{}
		defer func() { <-u.slots }()
		if u.ctx.Err() == nil {
			upload(u.ctx)
		}
	})
}

// Defer keeps an upload until Finish. It replaces any deferred upload of the same name.
func (u *Uploads) Defer(name string, upload func(context.Context)) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.deferred[name] = upload
}

// Finish starts the deferred uploads, and waits for all uploads. Call it when all jobs have ended.
func (u *Uploads) Finish() {
	for _, upload := range u.deferred {
		u.Go(upload)
	}
	clear(u.deferred)
	u.running.Wait()
}
