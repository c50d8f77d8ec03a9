package runner

import (
	"cmp"
	"context"
	"maps"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/internal/source/frozen"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// step is one step of an attempt.
type step struct {
	attempt *attempt
	index   int
	spec    *job.Step
	sandbox sandbox.Step
}

// runStep skips, reuses or executes the step at an index.
func (a *attempt) runStep(ctx context.Context, index int) error {
	spec := &a.spec.Steps[index]
	a.sideEffects.step.Store(spec)
	if len(spec.Services) > 0 && !a.hasFailed() && !a.contexts.isCanceled() {
		// The state of a service is not cached, so no step from here on may be reused. Reusing a migration step, for
		// example, would leave the new database empty.
		a.unrepeatable = true
		if err := a.startServices(ctx, spec.Services); err != nil {
			return err
		}
	}
	if index == 0 || spec.Source != "" || len(spec.Artifacts) > 0 {
		a.events.waiting("preparing files", false)
	}
	s, err := a.beginStep(ctx, index)
	if err != nil {
		return err
	}

	switch {
	case !a.shouldRun(spec):
		s.sandbox.Skip()
		s.end(job.StepResult{Name: spec.Name, Status: job.Skipped})
		return nil
	case spec.Build != nil:
		return s.buildImage(ctx)
	case a.unrepeatable || spec.AlwaysRuns != "":
		a.unrepeatable = true
		_, err := s.execute(ctx)
		return err
	default:
		return s.reuseOrExecute(ctx)
	}
}

// shouldRun reports whether a step is to run, given how the job stands.
func (a *attempt) shouldRun(spec *job.Step) bool {
	switch {
	case spec.Skip:
		return false
	case a.job.Rebuild && spec.AlwaysRuns != "":
		return false
	case spec.When == job.WhenAlways:
		return true
	case a.contexts.isCanceled():
		return false
	case spec.When == job.WhenFailed:
		return a.hasFailed()
	default:
		return !a.hasFailed()
	}
}

// beginStep hands the step at an index to the sandbox, together with its files.
func (a *attempt) beginStep(ctx context.Context, index int) (*step, error) {
	spec := &a.spec.Steps[index]
	if err := a.prepareSource(ctx, spec); err != nil {
		return nil, err
	}
	begun, err := a.sandbox.BeginStep(ctx, index, a.archives)
	if err != nil {
		return nil, err
	}
	return &step{attempt: a, index: index, spec: spec, sandbox: begun}, nil
}

// prepareSource keeps a step's source from deleting what earlier steps have made. Source may arrive as a base archive
// with a list of paths to remove from it. If the workspace already has one of those paths, the removal would take that
// too, so the base is rewritten without the paths instead.
func (a *attempt) prepareSource(ctx context.Context, spec *job.Step) error {
	source := a.archives[spec.Source]
	if len(source.Removed) == 0 {
		return nil
	}
	files, err := a.sandbox.Files(ctx)
	if err != nil {
		return err
	}
	if !sandbox.HoldsAny(ctx, files, pipeline.Workspace, source.Removed) {
		return nil
	}

	source.Base, err = frozen.Trim(a.job.Blobs, source.Base, source.Removed)
	if err != nil {
		return err
	}
	source.Removed = nil
	a.archives = maps.Clone(a.archives)
	a.archives[spec.Source] = source
	return nil
}

// reuseOrExecute takes the step from an earlier execution if it can. Otherwise it executes the step, and decides
// whether later runs may reuse that execution.
func (s *step) reuseOrExecute(ctx context.Context) error {
	records := s.sandbox.Cache()
	defer records.Close()
	reused, err := records.Reuse(ctx, func(record cache.Step) error { return s.replay(ctx, record) })
	if reused || err != nil {
		return err
	}

	record, err := s.execute(ctx)
	if record.Result.Status == job.Failed {
		revokeErr := records.Revoke()
		err = cmp.Or(err, revokeErr)
	}
	if err != nil || s.attempt.unrepeatable {
		return err
	}
	if !s.spec.OnlyDownloaded(record.Result) {
		s.attempt.unrepeatable = true
		return records.Abandon(ctx, record)
	}
	return records.Save(record)
}

// replay ends the step with the record of an earlier execution.
func (s *step) replay(ctx context.Context, record cache.Step) error {
	a := s.attempt
	a.adoptExports(record)
	a.outcome.Result.Steps = append(a.outcome.Result.Steps, record.Result)
	return replayer{blobs: a.job.Blobs, masked: a.job.Masked, events: a.events}.replay(ctx, s.index, record.Result)
}

// conclude completes and reports the result of a step that the runner has tried to execute. failure and err are nil if
// the step has passed. If the step's process never started and there is no failure, nothing is reported.
func (s *step) conclude(ctx context.Context, log *stepLog, failure *job.Failure, err error) (job.StepResult, error) {
	if !log.hasBegun() && failure == nil {
		return log.result, err
	}
	if err == nil && ctx.Err() == nil {
		err = s.attempt.noteConnections(ctx, s.spec, &log.result)
	}
	// A step that is reported as cancelled must leave no record. Returning an error keeps the caller from saving one.
	if err == nil {
		err = ctx.Err()
	}
	if failure != nil {
		s.noteFailure(*failure, &log.result)
	}

	switch {
	case ctx.Err() != nil:
		log.result.Status = job.Canceled
	case err != nil:
		log.result.Status = job.Lost
	case failure != nil:
		log.result.Status = job.Failed
	}
	result, logErr := log.finish()
	s.end(result)
	return result, cmp.Or(err, logErr)
}

// noteFailure fails the job for the step's failure, or only warns if the step is allowed to fail.
func (s *step) noteFailure(failure job.Failure, result *job.StepResult) {
	s.attempt.unrepeatable = true
	result.Allowed = s.spec.AllowFailure
	if result.Allowed {
		s.attempt.Warn(failure.Message + ", which is allowed")
		return
	}
	failure.Step = new(s.index)
	s.attempt.Fail(failure)
}

// end adds the step's result to the outcome, and announces it.
func (s *step) end(result job.StepResult) {
	a := s.attempt
	a.outcome.Result.Steps = append(a.outcome.Result.Steps, result)
	a.events.send(job.StepEnded{Job: a.spec.Name, Step: s.index, Result: result})
}
