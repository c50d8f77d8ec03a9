package hosts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

// Pool is the hosts of one run. It is safe for concurrent use.
type Pool struct {
	Hosts []*Host
	// alone is true for the home's own daemon by itself, which is asked nothing
	// and has no slots but the run's.
	alone  bool
	notice func(message string)

	mu      sync.Mutex
	waiters []*waiter
}

type waiter struct {
	Request
	// given gets nil once no host that fits is left.
	given chan *Host
}

// Open connects to all hosts side by side.
func Open(ctx context.Context, options Options) *Pool {
	alone := OnlyLocal(options.Hosts) && !options.Examine
	if len(options.Hosts) == 0 {
		options.Hosts = []home.Host{{Name: Local, Address: Local}}
	}
	p := &Pool{alone: alone, notice: options.Notice}
	var connecting sync.WaitGroup
	for _, configured := range options.Hosts {
		h := &Host{Host: configured, patience: options.Config.HostTimeout}
		h.life, h.lose = context.WithCancelCause(context.WithoutCancel(ctx))
		p.Hosts = append(p.Hosts, h)
		connecting.Go(func() {
			h.Err = h.connect(ctx, options)
			if h.Err == nil && !alone {
				h.Err = h.examine(ctx)
				if h.Err != nil {
					h.Client.Close()
				}
			}
			if h.Err != nil {
				h.Client = nil
				h.lose(h.Err)
			} else if !alone {
				go h.watch()
				context.AfterFunc(h.life, p.deal)
			}
		})
	}
	connecting.Wait()
	return p
}

// Close leaves the hosts. With discard, they first delete the filesystems that may hold a secret.
func (p *Pool) Close(ctx context.Context, discard bool) {
	var closing sync.WaitGroup
	for _, h := range p.Hosts {
		closing.Go(func() {
			// Whatever this misses, ingot's daemon removes soon after the run has left.
			switch {
			case !discard || h.life.Err() != nil:
			case ctx.Err() == nil:
				_ = h.Client.Discard(ctx)
			case h.Client.Stock:
				h.Client.DiscardInterrupted(context.WithoutCancel(ctx))
			}
			if discard && h.Client != nil {
				p.sweep(ctx, h)
			}
			h.lose(context.Canceled)
			if h.Client != nil {
				h.Client.Close()
			}
		})
	}
	closing.Wait()
}

// sweep discards for a daemon that has died.
func (p *Pool) sweep(ctx context.Context, h *Host) {
	if err := h.Client.SweepIfGone(context.WithoutCancel(ctx)); err != nil {
		p.notice("files of steps that may hold a secret stay on disk until the daemon's next start: " + err.Error())
	}
}

func (p *Pool) fits(h *Host, need Need) bool {
	return h.life.Err() == nil && (p.alone || len(h.lacks(need)) == 0)
}

// Check says why no host can run a job, if none can. That is a mistake, unless a host is down.
func (p *Pool) Check(need Need) error {
	if slices.ContainsFunc(p.Hosts, func(h *Host) bool { return p.fits(h, need) }) {
		return nil
	} else if p.alone {
		return context.Cause(p.Hosts[0].life)
	}
	lines := []string{fmt.Sprintf("no host can run job %s:", need.Job)}
	down := false
	fix := ""
	for _, h := range p.Hosts {
		switch {
		case h.Client == nil:
			lines = append(lines, fmt.Sprintf("%s cannot be reached: %v", h.Name, h.Err))
			down = true
			fix = cmp.Or(fix, fault.Fix(h.Err))
		case len(h.lacks(need)) > 0:
			lines = append(lines, fmt.Sprintf("%s lacks %s", h.Name, strings.Join(h.lacks(need), ", ")))
		default:
			lines = append(lines, h.Name+" has stopped answering")
			down = true
		}
	}
	err := errors.New(strings.Join(lines, "\n  "))
	if down {
		return fault.WithFix(err, cmp.Or(fix, "`ingot hosts` shows which hosts are up"))
	}
	return fault.Mistake(err, "`ingot hosts` shows what each has; declare a capability under the host in config.yml")
}

// Request is a job's wish for a slot.
type Request struct {
	Need
	// Holder describes the job to other runs.
	Holder cas.Holder
	// Warm names the host that last ran the job.
	Warm string
	// Ahead is the length of the path that begins with the job. The longest goes first.
	Ahead time.Duration
	// Waiting is called if the job has to wait.
	Waiting func(reason string, slow bool)
}

// Lease is a slot on a host.
type Lease struct {
	*Host
	// Context ends with the lease's context, or with the host.
	Context context.Context
	Release func()
}

// Acquire waits for a slot on a host that fits.
func (p *Pool) Acquire(ctx context.Context, request Request) (*Lease, error) {
	if p.alone {
		return &Lease{Host: p.Hosts[0], Context: ctx, Release: func() {}}, p.Check(request.Need)
	}
	w := &waiter{Request: request, given: make(chan *Host, 1)}
	p.mu.Lock()
	p.waiters = append(p.waiters, w)
	p.mu.Unlock()
	p.deal()
	if len(w.given) == 0 {
		request.Waiting("waiting for a free slot", false)
	}
	var h *Host
	select {
	case h = <-w.given:
	case <-ctx.Done():
		// It stays in the queue, and hands its slot straight back.
		go func() { p.release(<-w.given) }()
		return nil, ctx.Err()
	}
	if h == nil {
		return nil, p.Check(request.Need)
	}
	ctx, cancel := h.Bound(ctx)
	lease := &Lease{Host: h, Context: ctx, Release: func() {
		cancel()
		p.release(h)
	}}
	// Other runs count too, where the host keeps count.
	if limit := h.Client.Status.Slots; h.Client.Remote && limit > 0 {
		// A failure shows in the job. The lock ends with the context.
		_, _ = h.Client.Lock(ctx, daemon.LockRequest{Name: "slot", Limit: limit}, cas.Claim{
			Holder:   request.Holder,
			Optional: true,
			Waiting:  func(cas.Holder) { request.Waiting("waiting for other runs on "+h.Name, true) },
		})
	}
	return lease, nil
}

// Bound returns a context that also ends when the host is lost.
func (h *Host) Bound(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(h.life, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// Life ends when the host is lost, or the run has left it.
func (h *Host) Life() context.Context { return h.life }

// Lost reports whether an error of a job on the host is the loss of that host, which then gets no more jobs.
func (h *Host) Lost(err error) (lost bool, cause error) {
	if errors.Is(err, daemon.ErrGone) {
		h.lose(err)
	}
	cause = context.Cause(h.life)
	return err != nil && errors.Is(cause, daemon.ErrGone), cause
}

func (p *Pool) release(h *Host) {
	if h != nil {
		p.mu.Lock()
		h.busy--
		p.mu.Unlock()
		p.deal()
	}
}

// deal gives free slots to the jobs that wait.
func (p *Pool) deal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	slices.SortStableFunc(p.waiters, func(a, b *waiter) int { return cmp.Compare(b.Ahead, a.Ahead) })
	p.waiters = slices.DeleteFunc(p.waiters, func(w *waiter) bool {
		fitting := slices.DeleteFunc(slices.Clone(p.Hosts), func(h *Host) bool { return !p.fits(h, w.Need) })
		if len(fitting) == 0 {
			w.given <- nil
			return true
		}
		fitting = slices.DeleteFunc(fitting, func(h *Host) bool { return h.busy >= h.Slots })
		if len(fitting) == 0 {
			return false
		}
		best := slices.MinFunc(fitting, w.prefer)
		best.busy++
		w.given <- best
		return true
	})
}

// prefer orders hosts: without emulation, warm, idle, and then with the least to offer other jobs.
func (w *waiter) prefer(a, b *Host) int {
	first := func(a, b bool) int {
		if a == b {
			return 0
		} else if a {
			return -1
		}
		return 1
	}
	native := runs(w.Platform)
	return cmp.Or(
		first(native(a.Platforms[0]), native(b.Platforms[0])), first(a.Name == w.Warm, b.Name == w.Warm),
		cmp.Compare(a.busy*b.Slots, b.busy*a.Slots), cmp.Compare(len(a.Capabilities), len(b.Capabilities)))
}
