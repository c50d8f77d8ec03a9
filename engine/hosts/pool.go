package hosts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

// Options says which hosts to use, and how.
type Options struct {
	// Hosts comes from Choose. If it is empty, the home's daemon runs everything.
	Hosts  []home.Host
	Home   home.Home
	Config home.Config
	// Blobs is the home's store, which holds the locks for a stock daemon.
	Blobs *cas.Store
	// Notice shows the user a message.
	Notice func(message string)
	// Examine has Open ask what a host can do even if the home's daemon is the only one.
	Examine bool
}

// Pool holds the hosts of one run, and hands out their slots. It is safe for concurrent use.
type Pool struct {
	Hosts []*Host
	// onlyLocal is true if the home's daemon is the only host, and Options.Examine is not set. The pool then asks the
	// daemon nothing, and leaves it to the run to limit the number of jobs.
	onlyLocal bool
	notice    func(message string)

	mu      sync.Mutex
	waiters []*waiter
}

// Open connects to all hosts concurrently. A host that cannot be reached stays in the pool, with its Err set.
func Open(ctx context.Context, options Options) *Pool {
	pool := &Pool{onlyLocal: OnlyLocal(options.Hosts) && !options.Examine, notice: options.Notice}
	if len(options.Hosts) == 0 {
		options.Hosts = []home.Host{{Name: Local, Address: Local}}
	}

	var connecting sync.WaitGroup
	for _, configured := range options.Hosts {
		host := &Host{Host: configured, timeout: options.Config.HostTimeout}
		host.life, host.endLife = context.WithCancelCause(context.WithoutCancel(ctx))
		pool.Hosts = append(pool.Hosts, host)
		connecting.Go(func() {
			host.Err = pool.openHost(ctx, host, options)
			if host.Err != nil {
				host.Client = nil
				host.endLife(host.Err)
			}
		})
	}
	connecting.Wait()
	return pool
}

func (p *Pool) openHost(ctx context.Context, host *Host, options Options) error {
	if err := host.connect(ctx, options); err != nil {
		return err
	}
	if p.onlyLocal {
		return nil
	}
	if err := host.examine(ctx); err != nil {
		host.Client.Close()
		return err
	}
	go host.monitor()
	// The loss of a host may leave waiting jobs without any host that fits.
	context.AfterFunc(host.life, p.assignSlots)
	return nil
}

// Close disconnects from the hosts. With discard, each host first deletes the filesystems that may hold a secret.
func (p *Pool) Close(ctx context.Context, discard bool) {
	var closing sync.WaitGroup
	for _, host := range p.Hosts {
		if host.Client == nil {
			continue
		}
		closing.Go(func() {
			if discard {
				p.discard(ctx, host)
			}
			host.endLife(context.Canceled)
			host.Client.Close()
		})
	}
	closing.Wait()
}

// discard has a host delete the filesystems that may hold a secret. Ingot's daemon also does so by itself soon after
// the run has left, so an interrupted run waits only for a stock daemon.
func (p *Pool) discard(ctx context.Context, host *Host) {
	isAlive := host.life.Err() == nil
	switch {
	case isAlive && ctx.Err() == nil:
		_ = host.Client.Discard(ctx)
	case isAlive && host.Client.Stock:
		host.Client.DiscardInterrupted(context.WithoutCancel(ctx))
	}

	if err := host.Client.SweepIfGone(context.WithoutCancel(ctx)); err != nil {
		p.notice("files of steps that may hold a secret stay on disk until the daemon's next start: " + err.Error())
	}
}

// fits reports whether a host is up, and has all that a job requires.
func (p *Pool) fits(host *Host, required Requirements) bool {
	return host.life.Err() == nil && (p.onlyLocal || len(host.missing(required)) == 0)
}

// Check returns nil if some host can run a job, and else an error with each host's reason. The error is the user's
// mistake, unless a host is down.
func (p *Pool) Check(required Requirements) error {
	for _, host := range p.Hosts {
		if p.fits(host, required) {
			return nil
		}
	}
	if p.onlyLocal {
		return context.Cause(p.Hosts[0].life)
	}

	lines := []string{fmt.Sprintf("no host can run job %s:", required.Job)}
	anyIsDown := false
	fix := ""
	for _, host := range p.Hosts {
		switch {
		case host.Client == nil:
			lines = append(lines, fmt.Sprintf("%s cannot be reached: %v", host.Name, host.Err))
			anyIsDown = true
			fix = cmp.Or(fix, fault.Fix(host.Err))
		case len(host.missing(required)) > 0:
			lines = append(lines, fmt.Sprintf("%s lacks %s", host.Name, strings.Join(host.missing(required), ", ")))
		default:
			lines = append(lines, host.Name+" has stopped answering")
			anyIsDown = true
		}
	}
	err := errors.New(strings.Join(lines, "\n  "))
	if anyIsDown {
		return fault.WithFix(err, cmp.Or(fix, "`ingot hosts` shows which hosts are up"))
	}
	return fault.Mistake(err, "`ingot hosts` shows what each has; declare a capability under the host in config.yml")
}
