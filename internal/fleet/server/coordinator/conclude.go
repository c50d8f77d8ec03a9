package coordinator

import (
	"errors"
	"fmt"
	"time"

	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/runs"
	"github.com/ingot-ci/ingot/job"
)

// stopPollInterval is how often a coordinator checks whether the jobs that it has cancelled have stopped.
const stopPollInterval = 100 * time.Millisecond

// conclude ends the run from what has been recorded of its jobs. failure is what has stopped the engine, or nil.
func (c *coordinator) conclude(failure error, isCanceled bool) error {
	run := c.run
	if err := c.stopLeftoverJobs(); err != nil {
		return err
	}
	ends, err := run.db.Jobs().Ends(run.life, run.Run.ID)
	if err != nil {
		return err
	}
	decided := decide(run.Setup.JobNames, ends, failure, isCanceled)

	if len(ends) > 0 && c.attestor != nil {
		err := run.abandonIfOutOfSpace(c.sign(decided))
		// A run without its evidence ends as lost, so that nobody mistakes it for a pass or for an ordinary failure.
		if err != nil && decided.failure == nil && !isCanceled {
			decided.status = job.Lost
			decided.failure = fmt.Errorf("cannot keep the evidence of the run: %w", err)
		}
	}

	ended := decided.applyTo(run.Run)
	if err := run.write(func(tx database.Tx) error { return c.finish(tx, ended, runs.EndsByName(ends)) }); err != nil {
		return err
	}
	c.options.Log.Info("a run has ended",
		"run", ended.ID, "project", ended.Project, "status", ended.Status, "error", ended.Error)
	return nil
}

// verdict is how a run ends.
type verdict struct {
	status job.Status
	// outcomes has one for each job of the run.
	outcomes []job.Outcome
	// failure is why the run is lost, and is nil for any other status.
	failure error
	// incomplete is set if a job gave way to a newer run, which then did not do that job's work.
	incomplete *engine.IncompleteError
}

// decide returns the verdict on a run with the named jobs. The run passes only if each of them has a recorded end.
func decide(jobNames []string, ends []record.JobEnd, failure error, isCanceled bool) verdict {
	decided := verdict{failure: failure}
	if incomplete, ok := errors.AsType[*engine.IncompleteError](failure); ok {
		decided = verdict{incomplete: incomplete}
	}
	if decided.failure == nil {
		decided.failure = firstInterruption(ends)
	}

	endOf := runs.EndsByName(ends)
	anyFailed := false
	for _, name := range jobNames {
		outcome := endOf[name].Outcome
		outcome.Name = name
		if outcome.Status == "" {
			outcome.Status = job.Skipped
			if decided.failure == nil {
				decided.failure = fmt.Errorf("job %s never had its turn", name)
			}
		}
		anyFailed = anyFailed || (outcome.Status == job.Failed && !outcome.Allowed)
		decided.outcomes = append(decided.outcomes, outcome)
	}

	switch {
	case isCanceled:
		decided.status = job.Canceled
		decided.failure = nil
	case decided.failure != nil:
		decided.status = job.Lost
	case anyFailed:
		decided.status = job.Failed
	case decided.incomplete != nil:
		decided.status = job.Canceled
	default:
		decided.status = job.Passed
	}
	return decided
}

// firstInterruption returns an error for the first job that was lost or stopped, or nil.
func firstInterruption(ends []record.JobEnd) error {
	for _, end := range ends {
		switch end.Outcome.Status {
		case job.Lost:
			return errorOf(end.Completion)
		case job.Canceled:
			return fmt.Errorf("job %s was stopped, as the run could not go on", end.Outcome.Name)
		}
	}
	return nil
}

// applyTo returns a run as it is once it has ended with the verdict.
func (v verdict) applyTo(run record.Run) record.Run {
	run.Status = v.status
	run.Finished = time.Now().UTC()
	run.Held = false
	if v.incomplete != nil {
		run.Error = "Incomplete: " + v.incomplete.Error()
	}
	if v.failure != nil {
		run.Error = v.failure.Error()
		run.Fix = fault.Fix(v.failure)
		run.Mistake = fault.IsMistake(v.failure)
	}
	return run
}

// finish stores a run's end, and leaves no deployment and no commit status of it open.
func (c *coordinator) finish(tx database.Tx, ended record.Run, endOf map[string]record.JobEnd) error {
	run := c.run
	// The jobs of a run that is held for approval have no commit status and no deployment yet.
	if !run.Run.Held {
		if err := c.closeUnendedJobs(tx, endOf); err != nil {
			return err
		}
	}
	// A run that has not passed keeps the secrets that came with it, for a rerun.
	keepSecrets := ended.Status != job.Passed
	if err := tx.Runs().Finish(run.life, run.lease, ended, keepSecrets); err != nil {
		return err
	}

	// A run can pass although one of its jobs was skipped, if a newer run passed that job instead. The job was never
	// executed for this run's commit, so the forge must not show the commit as passed.
	reported := ended
	for _, name := range run.Setup.JobNames {
		if ended.Status == job.Passed && endOf[name].Overtaken {
			reported.Status = job.Canceled
			reported.Error = "Incomplete: job " + name + " gave way to a newer run's"
		}
	}
	return c.options.Statuses.RunEnded(run.life, tx, &run.PlannedRun, reported)
}

// closeUnendedJobs ends the deployments and the commit statuses of the jobs that have no recorded end.
func (c *coordinator) closeUnendedJobs(tx database.Tx, endOf map[string]record.JobEnd) error {
	run := c.run
	for _, node := range run.Setup.Graph {
		if _, hasEnded := endOf[node.Name]; hasEnded {
			continue
		}
		if node.Environment != "" {
			if err := tx.Deployments().EndOpen(run.life, run.Run.ID, node.Name, job.Lost); err != nil {
				return err
			}
		}
		// The job must not show as skipped on the forge, which would allow a merge.
		const isBlocked = true
		err := c.options.Statuses.JobEnded(run.life, tx, &run.PlannedRun, node, record.JobEnd{}, isBlocked)
		if err != nil {
			return err
		}
	}
	return nil
}

// stopLeftoverJobs cancels the jobs that an earlier coordinator has queued and that the engine has not reached again.
// It waits until they have stopped, and records their ends.
func (c *coordinator) stopLeftoverJobs() error {
	run := c.run
	for {
		leftover, err := run.db.Queue().UnrecordedJobs(run.life, run.Run.ID)
		if err != nil || len(leftover) == 0 {
			return err
		}
		for _, name := range leftover {
			if err := run.cancelJob(name); err != nil {
				return err
			}
		}
		completions, err := run.db.Queue().Completions(run.life, run.Run.ID, func(string) bool { return true })
		if err != nil {
			return err
		}
		for _, completion := range completions {
			// A job's end counts even if its evidence is lost, which then shows when the run is signed.
			_ = c.blobs.fetchDescription(&completion.Outcome.Result)
			// Every job that has been in the queue counts as started.
			const hasStarted = true
			c.recorder.recordEnd(newEnd(completion, hasStarted))
		}

		select {
		case <-run.life.Done():
		case <-time.After(stopPollInterval):
		}
		if err := run.life.Err(); err != nil {
			return err
		}
	}
}
