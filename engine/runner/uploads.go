package runner

import (
	"context"
	"sync"
)

// Uploads runs a run's work for the shared cache, apart from its jobs.
type Uploads struct {
	ctx context.Context
	// slots leaves most of the machine to the jobs.
	slots   chan struct{}
	running sync.WaitGroup

	mu   sync.Mutex
	last map[string]func(context.Context)
	// halfSeeded holds the volumes that a suspended run is in the middle of filling.
	halfSeeded sync.Map
	// seeded holds a once for each volume.
	seeded sync.Map
}

// NewUploads returns Uploads that end with the context.
func NewUploads(ctx context.Context) *Uploads {
	return &Uploads{ctx: ctx, slots: make(chan struct{}, 4), last: map[string]func(context.Context){}}
}

// Go starts an upload.
func (u *Uploads) Go(upload func(context.Context)) {
	u.running.Go(func() {
		u.slots <- struct{}{}
		defer func() { <-u.slots }()
		if u.ctx.Err() == nil {
			upload(u.ctx)
		}
	})
}

// atEnd replaces the upload of that name, which starts when all jobs have ended.
func (u *Uploads) atEnd(name string, upload func(context.Context)) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.last[name] = upload
}

// Finish is called when all jobs have ended, and waits for all uploads.
func (u *Uploads) Finish() {
	for _, upload := range u.last {
		u.Go(upload)
	}
	clear(u.last)
	u.running.Wait()
}
