package server

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/cache/shared"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
	"github.com/ingot-ci/ingot/job"
)

// checkEvents keeps a job from speaking for another, or upsetting those who follow the run.
func checkEvents(j record.QueuedJob, events []record.Event) error {
	for i, event := range events {
		isStep := event.Kind == record.StepStarted || event.Kind == record.StepOutput || event.Kind == record.StepEnded
		if !isStep && event.Kind != record.JobWaiting && event.Kind != record.RunNotice ||
			event.Step < 0 || isStep && event.Step >= j.Steps {
			return invalid("the job cannot have an event of the kind %.50q for step %d", event.Kind, event.Step)
		}
		events[i].Job = j.Name
		events[i].Outcome = nil
		events[i].Steps = nil
	}
	return nil
}

func (s *Server) report(ctx context.Context, b *bearer, progress api.Progress) (standing api.ProgressResponse, err error) {
	events := convert.Each(progress.Events, convert.ToRecordEvent)
	if err := checkEvents(b.job, events); err != nil {
		return standing, err
	}
	// The agent keeps the events, and renews its lease without them. They would use up the reserve.
	if len(progress.Events) > 0 && s.space.isSQLiteFull() {
		return standing, api.DiskFull(string(shortOfDatabase))
	}
	// While a disk is full, the run may have no coordinator to pass on that it is cancelled.
	unattended := s.space.measure() != ""
	write := s.db.Write
	afresh := []digest.Digest(nil)
	if progress.Begin && !b.job.Began && b.job.NoCache {
		task, _, err := s.task(ctx, b.job.ID)
		if err != nil {
			return standing, err
		}
		afresh = stepNames(task)
	}
	// Forgetting this would repeat the side effect.
	if progress.Begin && !b.job.Began && b.job.HasEffects {
		write = s.db.WriteDurably
	}
	err = write(ctx, func(tx database.Tx) error {
		held, err := tx.JobLeases().Renew(ctx, b.job, s.Lease)
		if err == nil && (progress.Begin && !held.Began || unattended) {
			held, err = heedCancel(ctx, tx, held)
		}
		standing.Cancel = held.Canceled
		if err != nil || held.State != record.Leased {
			return err
		} else if progress.Batch > held.Batches {
			return invalid("batch %d cannot follow %d others", progress.Batch, held.Batches)
		}
		next := held
		next.Began = held.Began || progress.Begin && !held.Canceled
		if next.Began && !held.Began {
			err = cmp.Or(tx.Queue().RecordPlacement(ctx, held), tx.Cache().RevokeSteps(ctx, afresh...))
		}
		if len(progress.Events) > 0 && progress.Batch == held.Batches {
			next.Batches++
			err = cmp.Or(err, tx.Events().AppendFromAgent(ctx, &next, events))
		}
		if err != nil || next == held {
			return err
		}
		return tx.Queue().SaveProgress(ctx, next)
	})
	return standing, err
}

// heedCancel does not wait for the run's coordinator, whose replica may have died.
func heedCancel(ctx context.Context, tx database.Tx, j record.QueuedJob) (record.QueuedJob, error) {
	if canceled, err := tx.Runs().IsCanceled(ctx, j.Run); err != nil || !canceled {
		return j, err
	}
	return tx.Queue().Cancel(ctx, j.Run, j.Name)
}

// checkOutcome refuses what is not an outcome of this very job.
func checkOutcome(spec *job.Spec, outcome *job.Outcome) error {
	result := &outcome.Result
	failure := outcome.Failure
	hasVerdict := outcome.Status == job.Passed || outcome.Status == job.Failed
	switch {
	case !hasVerdict && outcome.Status != job.Lost && outcome.Status != job.Canceled:
		return invalid("a job cannot end as %.50q", outcome.Status)
	case hasVerdict && result.Key != spec.Key():
		return invalid("the outcome is that of another job; the agent may be too old to understand this one")
	case hasVerdict && len(result.Evidence) == 0:
		return invalid("the outcome has no evidence")
	case len(result.Steps) > len(spec.Steps), outcome.Status == job.Passed && len(result.Steps) < len(spec.Steps),
		failure != nil && failure.Step != nil && (*failure.Step < 0 || *failure.Step >= len(result.Steps)),
		result.Image != nil && !slices.ContainsFunc(spec.Steps, func(step job.Step) bool { return step.Build != nil }):
		return invalid("the outcome does not fit the job's steps")
	}
	outcome.OvertakenBy = ""
	// No job may build on what has no evidence.
	outcome.Cached = false
	outcome.Allowed = false
	outcome.Pushed = nil
	if !hasVerdict {
		result.Artifacts = nil
		result.Image = nil
		result.Outputs = nil
	}
	return nil
}

// maxBreakdowns is how many agents may fail at a job before it is lost.
const maxBreakdowns = 3

func (s *Server) complete(ctx context.Context, b *bearer, completion api.Completion) error {
	end := convert.ToRecordCompletion(completion)
	task, _, err := s.task(ctx, b.job.ID)
	if err != nil {
		return err
	}
	outcome := &end.Outcome
	if err := cmp.Or(checkOutcome(task.Spec.Spec, outcome), s.require(ctx, b, b.job.Project, api.BlobsOf(outcome))); err != nil {
		return err
	}
	outcome.Outside = nil
	if outcome.Status == job.Passed {
		outcome.Outside = task.Spec.Outside(&outcome.Result)
	}
	stored := []byte(noResult)
	if cache.Reusable(task.Spec.Spec, outcome) {
		stored, _ = json.Marshal(outcome.Result)
	}
	return s.db.Write(ctx, func(tx database.Tx) error {
		held, err := tx.JobLeases().Renew(ctx, b.job, s.Lease)
		switch {
		case err != nil || held.State != record.Leased:
			return err
		case outcome.Status == job.Canceled && !held.Canceled:
			return invalid("the job has not been cancelled")
		case outcome.Status == job.Lost && held.Fence < maxBreakdowns && mayRepeat(held):
			return s.requeue(ctx, tx, held, printable(cmp.Or(end.Error, "its agent has failed")))
		}
		err = cmp.Or(tx.Queue().Finish(ctx, held, end), tx.Cache().RevokeSteps(ctx, failedSteps(task, outcome)...))
		if err != nil ||
			task.Spec.AlwaysRunning() != nil || outcome.Status != job.Passed && outcome.Status != job.Failed {
			return err
		}
		return tx.Cache().PutEntry(ctx, held.Project, resultEntry(task.Namespace(), outcome.Result.Key), stored)
	})
}

func (s *Server) release(ctx context.Context, b *bearer, farewell api.LeaveRequest) error {
	return s.db.Write(ctx, func(tx database.Tx) error {
		held, err := tx.JobLeases().Renew(ctx, b.job, s.Lease)
		if err != nil {
			return err
		}
		return s.endLease(ctx, tx, held, cmp.Or(printable(farewell.Reason), "gave it back"))
	})
}

func (s *Server) getEntry(ctx context.Context, b *bearer, entry api.CacheEntry) (api.CacheEntry, error) {
	if err := s.checkTag(ctx, b, entry.Tag, false); err != nil {
		return entry, err
	}
	found, err := s.db.Cache().Entries(ctx, b.job.Project, entry.Tag)
	entry.Data = found[entry.Tag]
	if err != nil || entry.Data == nil {
		return entry, err
	}
	blobs, _ := shared.BlobsOf(entry.Data)
	if missing, err := s.db.Blobs().Missing(ctx, b.job.Project, api.DigestsOf(blobs...)); err != nil || len(missing) > 0 {
		return api.CacheEntry{Tag: entry.Tag}, err
	}
	return entry, s.db.Blobs().Grant(ctx, b.job.ID, api.DigestsOf(blobs...)...)
}

func (s *Server) putEntry(ctx context.Context, b *bearer, entry api.CacheEntry) error {
	blobs, err := shared.BlobsOf(entry.Data)
	if err != nil {
		return invalid("the entry is no manifest")
	} else if err := cmp.Or(s.checkTag(ctx, b, entry.Tag, true), s.require(ctx, b, b.job.Project, api.DigestsOf(blobs...))); err != nil {
		return err
	}
	return s.db.Write(ctx, func(tx database.Tx) error {
		// The lease may have ended while the request was on its way.
		if _, err := tx.JobLeases().Renew(ctx, b.job, s.Lease); err != nil {
			return err
		}
		return tx.Cache().PutEntry(ctx, b.job.Project, entry.Tag, entry.Data)
	})
}
