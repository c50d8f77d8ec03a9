package runs

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/auth"
	"github.com/ingot-ci/ingot/internal/fleet/server/blobs"
	"github.com/ingot-ci/ingot/internal/fleet/server/refusal"
	"github.com/ingot-ci/ingot/internal/fleet/server/statuses"
	"github.com/ingot-ci/ingot/internal/fleet/server/text"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// Relauncher starts a new run for one whose commit could not be read, and that therefore has no jobs.
type Relauncher interface {
	Relaunch(ctx context.Context, caller *auth.Caller, earlier record.PlannedRun, nonce string) (api.Accepted, error)
}

// Reruns starts runs that repeat part of an earlier run, on the same files, vars and images. The jobs that are not
// repeated are carried over: they have ended in the new run before it begins.
type Reruns struct {
	db         *database.DB
	starter    *Starter
	blobs      *blobs.Store
	statuses   *statuses.Writer
	relauncher Relauncher
}

// NewReruns returns the Reruns of the runs in a database.
func NewReruns(
	db *database.DB, starter *Starter, store *blobs.Store, writer *statuses.Writer, relauncher Relauncher,
) *Reruns {
	return &Reruns{db: db, starter: starter, blobs: store, statuses: writer, relauncher: relauncher}
}

// Rerun repeats the jobs of a run that did not pass, and all that follow them. With a job's name it executes only
// that job. A run that has passed is repeated whole if the request turns the cache off.
func (r *Reruns) Rerun(ctx context.Context, caller *auth.Caller, request api.RerunRequest) (api.Accepted, error) {
	earlier, err := Find(ctx, r.db, caller, request.Run)
	if err != nil {
		return api.Accepted{}, err
	}
	repeatsAll := earlier.Status == job.Passed && (request.NoCache || request.Cold)
	hasNoFailure := earlier.Status == record.Running || earlier.Status == job.Passed
	if request.Job == "" && hasNoFailure && !repeatsAll {
		return api.Accepted{}, refusal.Unable("run %s has the status %s, so there is nothing to rerun",
			earlier.ID, earlier.Status)
	}

	planned, err := r.db.Runs().WithSetup(ctx, earlier.ID)
	if err != nil {
		return api.Accepted{}, err
	}
	planned.Setup.NoCache = planned.Setup.NoCache || request.NoCache
	planned.Setup.Cold = planned.Setup.Cold || request.Cold
	if len(planned.Setup.JobNames) == 0 {
		return r.relauncher.Relaunch(ctx, caller, planned, request.Nonce)
	}
	planned.Setup.Origin = GroupOrder(&planned)
	planned.Setup.Nonce = request.Nonce
	if request.Job != "" {
		planned.Setup.RerunNoCache = true
		return r.RunOnly(ctx, caller, "manual job", planned, []string{request.Job})
	}

	var ends []record.JobEnd
	if !repeatsAll {
		ends, err = r.db.Jobs().Ends(ctx, earlier.ID)
		if err != nil {
			return api.Accepted{}, err
		}
	}
	planned.Run, err = r.newRepeat(ctx, caller, earlier, "rerun")
	if err != nil {
		return api.Accepted{}, err
	}
	bound, err := Rebind(&planned)
	if err != nil {
		return api.Accepted{}, err
	}
	return r.accept(ctx, "rerun "+earlier.ID+" as", planned, bound, carryPassed(bound.Jobs, ends, earlier.ID))
}

// newRepeat returns a new run of an earlier run's commit. Whoever repeats a fork's run has thereby approved it.
func (r *Reruns) newRepeat(
	ctx context.Context, caller *auth.Caller, earlier record.Run, purpose string,
) (record.Run, error) {
	scope := cache.Scope(earlier.Scope)
	run, err := r.starter.NewRun(ctx, caller.Actor(), earlier.Project, scope)
	if err != nil {
		return record.Run{}, err
	}
	run.Parameters = earlier.Parameters
	run.Event = earlier.Event
	run.Commit = earlier.Commit
	run.Repeats = earlier.ID
	run.Purpose = purpose
	if scope == cache.Fork {
		run.ApprovedBy = caller.Name()
	}
	return run, nil
}

// hasPassed reports whether later jobs may build on an outcome.
func hasPassed(outcome job.Outcome) bool { return outcome.Status == job.Passed || outcome.Allowed }

// carryPassed returns the ends that a rerun carries over: those of the jobs that have passed, and none of whose needs
// is repeated. A job that its condition has skipped holds up no other.
func carryPassed(jobs []*pipeline.Job, ends []record.JobEnd, earlierID string) []record.JobEnd {
	endOf := EndsByName(ends)
	isSettled := map[string]bool{}
	var carried []record.JobEnd
	for _, j := range jobs {
		if slices.ContainsFunc(j.Needs, func(need pipeline.Need) bool { return !isSettled[need.Job] }) {
			continue
		}
		outcome := endOf[j.Name].Outcome
		isSettled[j.Name] = hasPassed(outcome) || outcome.Status == job.Skipped
		if hasPassed(outcome) {
			carried = append(carried, carryOver(outcome, earlierID))
		}
	}
	return carried
}

// carryOver returns the end to record for a job that a new run takes from an earlier run instead of repeating it.
func carryOver(outcome job.Outcome, earlierID string) record.JobEnd {
	outcome.Cached = true
	outcome.Duration = 0
	outcome.Pushed = nil
	outcome.Since = ""
	outcome.Why = []string{"it stands from run " + earlierID}
	for i, step := range outcome.Result.Steps {
		outcome.Result.Steps[i].Cached = step.Status == job.Passed
	}
	return record.JobEnd{Completion: record.Completion{Outcome: outcome}}
}

// accept stores a run together with the ends that it carries over.
func (r *Reruns) accept(
	ctx context.Context, action string, planned record.PlannedRun, bound Bound, carried []record.JobEnd,
) (api.Accepted, error) {
	run := planned.Run
	missing, err := r.db.Blobs().Missing(ctx, run.Project, BlobsOf(&planned, carried))
	if err != nil {
		return api.Accepted{}, err
	}
	if len(missing) > 0 {
		return api.Accepted{}, refusal.Unable("the files of run %s have expired; start a new run", run.Repeats)
	}
	if err := setJobs(&planned.Setup, bound.Jobs); err != nil {
		return api.Accepted{}, err
	}
	if err := r.checkSigners(ctx, run.Project, carried); err != nil {
		return api.Accepted{}, err
	}

	return r.starter.Accept(ctx, action, planned, func(tx database.Tx) error {
		for _, end := range carried {
			if err := tx.Jobs().RecordEnd(ctx, record.RunLease{Run: run.ID}, end); err != nil {
				return err
			}
			node := record.Node{Name: end.Outcome.Name}
			if err := r.statuses.JobEnded(ctx, tx, &planned, node, end, false); err != nil {
				return err
			}
		}
		return nil
	})
}

// checkSigners refuses to build on the work of an agent that has been revoked. Redoing that work automatically could
// repeat its side effects.
func (r *Reruns) checkSigners(ctx context.Context, project string, carried []record.JobEnd) error {
	checked := map[digest.Digest]bool{}
	for _, end := range carried {
		for _, envelope := range end.Outcome.Result.Evidence {
			if checked[envelope.Digest] {
				continue
			}
			checked[envelope.Digest] = true

			err := r.findSigner(ctx, project, envelope.Digest)
			if errors.Is(err, database.ErrNotFound) {
				return refusal.Unable("job %s is the work of an agent that has since been revoked; start a new run",
					end.Outcome.Name)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// findSigner fails with database.ErrNotFound if the key that an envelope names is not that of a trusted agent.
func (r *Reruns) findSigner(ctx context.Context, project string, envelopeDigest digest.Digest) error {
	return r.blobs.Read(ctx, project, envelopeDigest, func(content io.Reader, _ int64) error {
		data, err := io.ReadAll(io.LimitReader(content, evidence.MaxBundle))
		if err != nil {
			return err
		}
		envelope, err := evidence.ParseEnvelope(data)
		if err != nil {
			// A malformed envelope names no key. The run fails on it when its evidence is verified.
			return nil
		}
		_, err = r.db.Agents().ByTrustedKey(ctx, text.Printable(envelope.Claimed()))
		return err
	})
}
