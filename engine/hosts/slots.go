package hosts

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

// Request asks for a slot in which to run one job.
type Request struct {
	Requirements Requirements
	// Holder describes the job to other runs that wait for its slot.
	Holder cas.Holder
	// LastHost names the host that last ran the job, and so probably has its caches.
	LastHost string
	// CriticalPath is the expected duration of the longest chain of jobs that begins with this one. The job with the
	// longest chain gets a slot first.
	CriticalPath time.Duration
	// Waiting is called if the job has to wait. slow is true if it waits for other runs.
	Waiting func(reason string, slow bool)
}

// Slot is a slot on a host, which a job holds until it calls Release.
type Slot struct {
	*Host
	// Context ends with the context that was given to Acquire, or when the host is lost.
	Context context.Context
	Release func()
}

// waiter is a request that has no slot yet.
type waiter struct {
	Request
	// assigned receives the host on which the job has got a slot, or nil once no host that fits is left.
	assigned chan *Host
}

// Acquire waits for a slot on a host that fits the job.
func (p *Pool) Acquire(ctx context.Context, request Request) (*Slot, error) {
	if p.onlyLocal {
		return &Slot{Host: p.Hosts[0], Context: ctx, Release: func() {}}, p.Check(request.Requirements)
	}
	host, err := p.awaitSlot(ctx, request)
	if err != nil {
		return nil, err
	}

	ctx, cancel := host.BindContext(ctx)
	host.awaitDaemonSlot(ctx, request)
	release := func() {
		cancel()
		p.releaseSlot(host)
	}
	return &Slot{Host: host, Context: ctx, Release: release}, nil
}

// awaitSlot queues a request among this run's waiting jobs, of which the longest critical path goes first. It
// returns the host that the request is assigned to.
func (p *Pool) awaitSlot(ctx context.Context, request Request) (*Host, error) {
	queued := &waiter{Request: request, assigned: make(chan *Host, 1)}
	p.mu.Lock()
	p.waiters = append(p.waiters, queued)
	p.mu.Unlock()
	p.assignSlots()
	if len(queued.assigned) == 0 {
		request.Waiting("waiting for a free slot", false)
	}

	select {
	case host := <-queued.assigned:
		if host == nil {
			return nil, p.Check(request.Requirements)
		}
		return host, nil
	case <-ctx.Done():
		// The request stays in the queue, and gives its slot back as soon as it has one.
		go func() {
			if host := <-queued.assigned; host != nil {
				p.releaseSlot(host)
			}
		}()
		return nil, ctx.Err()
	}
}

// awaitDaemonSlot waits for the jobs of other runs, on a remote daemon that limits the jobs of all its clients
// together. The daemon's slot is held until the context ends.
func (h *Host) awaitDaemonSlot(ctx context.Context, request Request) {
	limit := h.Client.Status.Slots
	if !h.Client.Remote || limit <= 0 {
		return
	}
	// If the lock fails, so does the job's next call, which reports the cause.
	_, _ = h.Client.Lock(ctx, daemon.LockRequest{Name: "slot", Limit: limit}, cas.Claim{
		Holder:   request.Holder,
		Optional: true,
		Waiting:  func(cas.Holder) { request.Waiting("waiting for other runs on "+h.Name, true) },
	})
}

func (p *Pool) releaseSlot(host *Host) {
	p.mu.Lock()
	host.busy--
	p.mu.Unlock()
	p.assignSlots()
}

// assignSlots gives the free slots to the waiting jobs, the job with the most work ahead of it first.
func (p *Pool) assignSlots() {
	p.mu.Lock()
	defer p.mu.Unlock()
	slices.SortStableFunc(p.waiters, func(a, b *waiter) int { return cmp.Compare(b.CriticalPath, a.CriticalPath) })

	var stillWaiting []*waiter
	for _, queued := range p.waiters {
		free, anyFits := p.freeHosts(queued.Requirements)
		switch {
		case !anyFits:
			queued.assigned <- nil
		case len(free) == 0:
			stillWaiting = append(stillWaiting, queued)
		default:
			best := slices.MinFunc(free, queued.compareHosts)
			best.busy++
			queued.assigned <- best
		}
	}
	p.waiters = stillWaiting
}

// freeHosts returns the hosts that fit a job and have a free slot. anyFits also counts the hosts that are full.
func (p *Pool) freeHosts(required Requirements) (free []*Host, anyFits bool) {
	for _, host := range p.Hosts {
		if !p.fits(host, required) {
			continue
		}
		anyFits = true
		if host.busy < host.Slots {
			free = append(free, host)
		}
	}
	return free, anyFits
}

// compareHosts puts the better host for the request first. In order of weight, the better host needs no emulation,
// ran the job last, has a smaller share of its slots in use, and has fewer capabilities that other jobs may need.
func (r Request) compareHosts(a, b *Host) int {
	isNative := canRun(r.Requirements.Platform)
	return cmp.Or(
		trueFirst(isNative(a.Platforms[0]), isNative(b.Platforms[0])),
		trueFirst(a.Name == r.LastHost, b.Name == r.LastHost),
		cmp.Compare(a.busy*b.Slots, b.busy*a.Slots),
		cmp.Compare(len(a.Capabilities), len(b.Capabilities)),
	)
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
