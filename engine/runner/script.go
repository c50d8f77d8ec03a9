package runner

import (
	"context"
	"crypto/rand"
	"fmt"
	"syscall"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/job"
)

// execute runs the step's script until it passes or has no retries left, and ends the step.
func (s *step) execute(ctx context.Context) (cache.Step, error) {
	a := s.attempt
	// The log outlasts the step's context, so that what a step prints after a cancel is shown too.
	log, err := s.newLog(a.contexts.life)
	if err != nil {
		return cache.Step{}, err
	}
	defer log.close()

	record, failure, err := s.runWithRetries(ctx, log)
	a.adoptExports(record)
	record.Result, err = s.conclude(ctx, log, failure, err)
	if err != nil {
		return record, err
	}

	failedForGood := failure != nil && !s.spec.AllowFailure && a.isLast
	if failedForGood && a.terminal != nil && !a.contexts.isCanceled() {
		return record, a.debug(ctx, s.index, failure.Message)
	}
	return record, nil
}

// runWithRetries returns the record and the verdict of the step's last process. All processes write to one log.
func (s *step) runWithRetries(ctx context.Context, log *stepLog) (cache.Step, *job.Failure, error) {
	a := s.attempt
	wasUnrepeatable := a.unrepeatable
	attempts := s.spec.Retries + 1
	for number := 1; ; number++ {
		record, failure, err := s.runUndisturbed(ctx, log)
		if err != nil || failure == nil || number == attempts || a.timeUsed >= a.spec.Timeout {
			return record, failure, err
		}
		a.unrepeatable = wasUnrepeatable
		log.remark(fmt.Sprintf("%s; attempt %d of %d", failure.Message, number+1, attempts))
	}
}

// runUndisturbed runs the script, and runs it once more if it has passed but may have built on files that another
// step has left half written in a cache mount.
func (s *step) runUndisturbed(ctx context.Context, log *stepLog) (cache.Step, *job.Failure, error) {
	const cause = "has shared a cache with a step that was cut off"
	a := s.attempt
	wasUnrepeatable := a.unrepeatable
	record, failure, err := s.runOnce(ctx, log)
	if err != nil || failure != nil || !log.result.Disturbed {
		return record, failure, err
	}

	if err := a.noteConnections(ctx, s.spec, &log.result); err != nil {
		return record, nil, err
	}
	mayHaveEffects := s.spec.AlwaysRuns != "" || len(a.services) > 0 || !s.spec.OnlyDownloaded(log.result)
	if mayHaveEffects {
		a.Warn(fmt.Sprintf("step %q %s, and may have side effects, so it is not run again", s.spec.Name, cause))
		return record, nil, nil
	}
	a.unrepeatable = wasUnrepeatable
	log.remark("this step " + cause + ", so it runs again")
	return s.runOnce(ctx, log)
}

// runOnce runs the script as one process, under a new, unique execution name.
func (s *step) runOnce(ctx context.Context, log *stepLog) (cache.Step, *job.Failure, error) {
	a := s.attempt
	p := s.newProcess(a.contexts.life, log, killDelay)
	defer p.close()

	record := cache.Step{Execution: job.Execution(rand.Text())}
	ending, err := s.sandbox.Run(ctx, sandbox.Script{
		Execution:    record.Execution,
		Exported:     a.exportedTo(s.spec),
		Unrepeatable: a.unrepeatable,
		Limit:        p.limitInWholeSeconds(),
		Kill:         p.killContext,
		Monitor:      p,
	})
	exit := ending.Exit
	if exit != nil {
		s.noteExit(exit, &log.result)
	}

	if ctx.Err() != nil {
		// A process that is cancelled has no verdict. Its exports are kept, as the steps that clean up may need them.
		log.result.ExitCode = 0
		if exit != nil {
			_ = s.readExports(exit, &record)
		}
		return record, nil, context.Canceled
	}

	failure := p.verdict(exit)
	switch {
	case exit == nil && failure != nil:
		// The process was killed for exceeding its time limit. The sandbox's error only reports that kill.
		return record, failure, nil
	case exit == nil:
		return record, ending.Failure, err
	case exit.DiskFull:
		return record, nil, fmt.Errorf("step %q of job %s failed: %w", s.spec.Name, a.spec.Name, syscall.ENOSPC)
	case err != nil:
		return record, failure, err
	}

	badExports := s.readExports(exit, &record)
	if failure == nil {
		failure = badExports
	}
	return record, failure, nil
}

// noteExit puts the exit of a process into the step's result.
func (s *step) noteExit(exit *sandbox.Exit, result *job.StepResult) {
	result.ExitCode = exit.Code
	result.Disturbed = exit.Disturbed
	// In both cases the cache mounts lack what the process wrote, so a later run must not reuse the step. A spared
	// process wrote elsewhere, and the writes of a disturbed one were removed with those of the step that was cut off.
	if exit.Disturbed || exit.Spared {
		s.attempt.unrepeatable = true
	}
}
