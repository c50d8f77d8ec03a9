package runner

import (
	"context"

	"github.com/ingot-ci/ingot/engine/sandbox"
)

// buildImage runs a step that builds an image, and ends it. A build has no retries, and no record: the sandbox caches
// its layers.
func (s *step) buildImage(ctx context.Context) error {
	a := s.attempt
	log, err := s.newLog(ctx)
	if err != nil {
		return err
	}
	defer log.close()

	p := s.newProcess(ctx, log, 0)
	built, err := s.sandbox.Build(ctx, sandbox.Build{Kill: p.killContext, Monitor: p, Inspect: s.findLeakInImage})
	p.close()

	log.result.ExitCode = built.Code
	failure := built.Failure
	switch {
	case built.TimedOut:
		failure = p.timeOut()
	case built.OutOfMemory:
		failure = p.outOfMemory(built.Code)
	}
	if log.hasBegun() {
		// For expiry, the result counts as being as old as its oldest layer.
		log.result.Started = built.OldestLayer
		if failure != nil && a.terminal != nil && a.isLast {
			a.Warn("--debug opens no shell in a build; " +
				"to look around, build its last good stage with `target`, and run a job in that image")
		}
	}
	if err == nil && failure == nil {
		a.outcome.Result.Image = built.Image
	}
	_, err = s.conclude(ctx, log, failure, err)
	return err
}
