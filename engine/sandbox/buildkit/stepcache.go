package buildkit

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/solve"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/daemon/buildkiterr"
)

// stepCache implements sandbox.StepCache. A record maps a step's key to the name of an execution. BuildKit's own cache
// keys decide nothing: the name is part of the LLB, so solving it again finds exactly that execution's filesystem.
type stepCache struct {
	*step
	job *sandbox.Job
	// fingerprint identifies the values of the step's secrets. Reuse sets it.
	fingerprint string
	// unlock releases the step's lock, if it is held.
	unlock func()
}

func (s *step) Cache() sandbox.StepCache {
	return &stepCache{step: s, job: s.attempt.job, unlock: func() {}}
}

func (c *stepCache) Close() { c.unlock() }

func (c *stepCache) Reuse(ctx context.Context, replay func(cache.Step) error) (bool, error) {
	fingerprint, err := c.job.Cache.Fingerprint(c.job.SecretValues(*c.spec))
	if err != nil {
		return false, err
	}
	c.fingerprint = fingerprint
	if c.job.NoCache {
		if err := c.Revoke(); err != nil {
			return false, err
		}
		return false, c.forget()
	}

	if err := c.lock(ctx); err != nil {
		return false, err
	}
	reused, err := c.reuseAny(ctx, replay)
	if reused {
		c.attempt.mounts.NoteReuse(c.index, c.key)
	}
	if reused || err != nil {
		return reused, err
	}
	// No other job can reuse a step that connects to the outside. So the others need to wait for it only if they would
	// find its half-written files in a cache mount.
	if len(c.job.Spec.Sandbox.Caches) == 0 && c.connects() {
		c.unlock()
	}
	return false, c.forget()
}

// connects reports whether the step's last execution connected to the outside for more than a download. Its next
// execution is then likely to do so too.
func (c *stepCache) connects() bool { return c.job.Cache.Connects(c.job.Host, c.key, c.spec) }

// forget drops the step's record before the step executes. A note that the step connects to the outside stays.
func (c *stepCache) forget() error {
	if c.connects() {
		return nil
	}
	return c.job.Cache.ForgetStep(c.job.Host, c.key)
}

// lock makes sure that only one job at a time executes the step, so that other jobs with the same step can reuse the
// execution. It does not wait for a holder whose run is suspended.
func (c *stepCache) lock(ctx context.Context) error {
	a := c.attempt
	claim := c.job.Claim(fmt.Sprintf("another job that is running the same step, %q", c.spec.Name))
	claim.Optional = true
	request := daemon.LockRequest{Name: c.job.Cache.Namespace().Name("step", string(c.key))}

	// A cancel ends the wait. A lock that is held has to outlast a cancel, as the step still writes until it ends.
	holding, endHolding := context.WithCancel(a.life)
	ignoreCancel := context.AfterFunc(ctx, endHolding)
	lock, err := a.client.Daemon.Lock(holding, request, claim)
	ignoreCancel()
	if err != nil {
		endHolding()
		return err
	}
	c.unlock = sync.OnceFunc(func() {
		lock.Release()
		endHolding()
	})

	if lock.Bypassed {
		c.job.Waiting(fmt.Sprintf("not waiting for step %q of a run that is suspended", c.spec.Name), true)
		a.mounts.UseSpares()
	}
	return nil
}

// reuseAny takes the step from an earlier execution on this host, or else from the shared cache.
func (c *stepCache) reuseAny(ctx context.Context, replay func(cache.Step) error) (bool, error) {
	if c.attempt.mounts.IsOverwritten(c.index, c.key) {
		return false, nil
	}
	if reused, err := c.reuseLocal(ctx, replay); reused || err != nil {
		return reused, err
	}
	return c.reuseShared(ctx, replay)
}

func (c *stepCache) reuseLocal(ctx context.Context, replay func(cache.Step) error) (bool, error) {
	record, found := c.job.Cache.LookupStep(c.job.Host, c.key, c.spec)
	if !found || record.Secrets != c.fingerprint {
		return false, nil
	}
	if restored, err := c.restore(ctx, record); !restored {
		return false, err
	}
	c.shareLater(record)
	return true, replay(record)
}

func (c *stepCache) reuseShared(ctx context.Context, replay func(cache.Step) error) (bool, error) {
	if !c.isShareable() || c.job.Cache.IsStepForgotten(c.job.Host, c.key) {
		return false, nil
	}
	fits := func(record *cache.Step) bool { return record.IsReusableFor(c.spec) }
	record := c.job.Shared.Step(ctx, c.key, describeStep(c.job.Spec, c.spec.Name), fits)
	if record == nil {
		return false, ctx.Err()
	}
	record.Result.Name = c.spec.Name
	record.Result.Cached = true

	if restored, err := c.restore(ctx, *record); !restored {
		return false, err
	}
	if err := replay(*record); err != nil {
		return true, err
	}
	return true, c.job.Cache.SaveStep(c.job.Host, c.key, *record)
}

// restore moves the attempt on to the filesystem of a record, if BuildKit still has that or can load it.
func (c *stepCache) restore(ctx context.Context, record cache.Step) (restored bool, err error) {
	settings := c.settings(record.Execution, false)
	isFromSharedCache := record.Filesystem != nil
	next := c.before.chain.Run(c.spec, settings)
	if isFromSharedCache {
		next = c.before.chain.Resume(c.spec, settings, record.Filesystem.Root.Digest)
	}

	err = c.attempt.moveTo(ctx, next, record.Execution)
	switch {
	case err == nil:
		return true, nil
	case errors.Is(buildkiterr.Classify(err), buildkiterr.ErrNotAllowed):
		// BuildKit has evicted the filesystem, and has tried to execute the step again.
		return false, nil
	case isFromSharedCache && ctx.Err() == nil:
		cause := solve.FindDamage(c.job.Blobs, err)
		c.attempt.reporter.Warn(fmt.Sprintf("step %q from the shared cache cannot be used: %v", c.spec.Name, cause))
		return false, nil
	default:
		return false, err
	}
}

func (c *stepCache) Save(record cache.Step) error {
	record.Secrets = c.fingerprint
	c.shareLater(record)
	return c.job.Cache.SaveStep(c.job.Host, c.key, record)
}

func (c *stepCache) Abandon(ctx context.Context, record cache.Step) error {
	if err := c.attempt.client.Daemon.Abandon(ctx, record.Execution); err != nil {
		return err
	}
	return c.job.Cache.SaveConnections(c.job.Host, c.key, record.Result.Reached)
}

func (c *stepCache) Revoke() error { return c.job.Cache.RevokeStep(c.key) }
