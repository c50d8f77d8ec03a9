package server

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/job"
)

// conclude ends the run from what has been recorded of its jobs. failure is what has stopped the engine, if anything.
func (c *coordinator) conclude(failure error, canceled bool) error {
	if err := c.stopLeftJobs(); err != nil {
		return err
	}
	ends, err := c.db.Jobs().Ends(c.life, c.Run.ID)
	if err != nil {
		return err
	}
	incomplete, isIncomplete := errors.AsType[*engine.IncompleteError](failure)
	if isIncomplete {
		failure = nil
	}
	for _, end := range ends {
		switch end.Outcome.Status {
		case job.Lost:
			failure = cmp.Or(failure, errorOf(end.Completion))
		case job.Canceled:
			failure = cmp.Or(failure, fmt.Errorf("job %s was stopped, as the run could not go on", end.Outcome.Name))
		}
	}
	runRecord := history.Record{ID: c.Run.ID, Started: c.Run.Started, Status: job.Passed}
	ended := byName(ends)
	for _, name := range c.Plan.JobNames {
		outcome := ended[name].Outcome
		if outcome.Status == "" && failure == nil {
			failure = fmt.Errorf("job %s never had its turn", name)
		}
		outcome.Name, outcome.Status = name, cmp.Or(outcome.Status, job.Skipped)
		runRecord.Jobs = append(runRecord.Jobs, outcome)
	}
	switch {
	case canceled:
		runRecord.Status = job.Canceled
		failure = nil
	case failure != nil:
		runRecord.Status = job.Lost
	case slices.ContainsFunc(runRecord.Jobs, func(o job.Outcome) bool { return o.Status == job.Failed && !o.Allowed }):
		runRecord.Status = job.Failed
	case isIncomplete:
		runRecord.Status = job.Canceled
	}
	if len(ends) > 0 && c.attestor != nil {
		// A run that passed must not seem to have its evidence.
		if unsigned := c.checkSpace(c.sign(runRecord)); unsigned != nil && failure == nil && !canceled {
			runRecord.Status = job.Lost
			failure = fmt.Errorf("cannot keep the evidence of the run: %w", unsigned)
		}
	}
	run := c.Run
	if isIncomplete {
		run.Error = "Incomplete: " + incomplete.Error()
	}
	run.Status = runRecord.Status
	run.Finished = time.Now().UTC()
	if failure != nil {
		run.Error = failure.Error()
		run.Fix = fault.Fix(failure)
		run.Mistake = fault.IsMistake(failure)
	}
	if err := c.write(func(tx database.Tx) error { return c.finish(tx, run, ended) }); err != nil {
		return err
	}
	c.Log.Info("a run has ended", "run", run.ID, "project", run.Project, "status", run.Status, "error", run.Error)
	return nil
}

func byName(ends []record.JobEnd) map[string]record.JobEnd {
	named := map[string]record.JobEnd{}
	for _, end := range ends {
		named[end.Outcome.Name] = end
	}
	return named
}

// finish leaves no deployment and no commit status open.
func (c *coordinator) finish(tx database.Tx, run record.Run, ended map[string]record.JobEnd) (err error) {
	herald := c.herald(&c.PlannedRun)
	for _, node := range c.Plan.Graph {
		if _, found := ended[node.Name]; found || run.Held || err != nil {
			continue
		} else if node.Environment != "" {
			err = tx.Deployments().EndOpen(c.life, run.ID, node.Name, job.Lost)
		}
		err = cmp.Or(err, herald.jobEnded(c.life, tx, node, record.JobEnd{}, true))
	}
	run.Held = false
	told := run
	for _, name := range c.Plan.JobNames {
		if run.Status == job.Passed && ended[name].Overtaken {
			told.Status = job.Canceled
			told.Error = "Incomplete: job " + name + " gave way to a newer run's"
		}
	}
	return cmp.Or(err, tx.Runs().Finish(c.life, c.charge, run, run.Status != job.Passed), herald.ended(c.life, tx, told))
}

// stopLeftJobs is for those that an earlier charge enqueued, and that the engine has not come to again.
func (c *coordinator) stopLeftJobs() error {
	for {
		left, err := c.db.Queue().UnrecordedJobs(c.life, c.Run.ID)
		if err != nil || len(left) == 0 {
			return err
		}
		for _, name := range left {
			err = cmp.Or(err, c.cancelJob(name))
		}
		ends, readErr := c.db.Queue().Completions(c.life, c.Run.ID, func(string) bool { return true })
		err = cmp.Or(err, readErr)
		if err != nil {
			return err
		}
		for _, end := range ends {
			_ = c.fetchDescription(&end.Outcome.Result)
			c.recordEnd(endOf(end, true))
		}
		select {
		case <-c.life.Done():
		case <-time.After(100 * time.Millisecond):
		}
		if err := c.life.Err(); err != nil {
			return err
		}
	}
}

func (c *coordinator) sign(runRecord history.Record) error {
	bundle, err := c.attestor.Conclude(attest.Vault{
		Dir:       c.path("evidence"),
		Retention: c.Config.EvidenceRetention,
		LogOnly:   true,
	}, runRecord, c.Plan.Jobs)
	if err != nil {
		return err
	}
	envelopes := api.Envelopes{}
	for name, envelope := range bundle {
		envelopes[name] = string(envelope)
	}
	data, _ := json.Marshal(envelopes)
	blob, err := c.scratch.Put("application/json", data)
	if err == nil {
		err = c.shelve(blob.Digest)
	}
	if err != nil {
		return err
	}
	c.Run.Evidence = blob.Digest
	return attest.Attach(c.life, runRecord.Jobs, bundle)
}
