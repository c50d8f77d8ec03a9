package queue

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/auth"
	"github.com/ingot-ci/ingot/internal/fleet/server/background"
	"github.com/ingot-ci/ingot/internal/fleet/server/storage"
	"github.com/ingot-ci/ingot/job"
)

// maxLeases bounds the leases of one job, so that a job which crashes each of its agents is not retried for ever.
const maxLeases = 10

// leaseEnd says why an agent is done with a job. It is shown after "agent NAME", so it is a phrase without a subject,
// such as "has stopped".
type leaseEnd string

// neverHeard is the reason for ending a lease whose assignment never reached the agent.
const neverHeard leaseEnd = ""

// Leases decides what becomes of a job whose lease ends without an outcome: it starts again, or is lost.
type Leases struct {
	db      *database.DB
	disk    *storage.Monitor
	metrics Metrics
	// duration is how long an agent may stay silent before its job is taken back.
	duration time.Duration
	log      *slog.Logger
}

// NewLeases returns the Leases of a database, each of which lasts for a duration unless it is renewed.
func NewLeases(
	db *database.DB, disk *storage.Monitor, metrics Metrics, duration time.Duration, log *slog.Logger,
) *Leases {
	return &Leases{db: db, disk: disk, metrics: metrics, duration: duration, log: log}
}

// Run takes back the jobs whose leases have run out, until the context ends.
//
// While the server or its database was unreachable or full, no agent could renew a lease. So Run takes no job back
// until the database has been writable for as long as a lease lasts.
func (l *Leases) Run(ctx context.Context, repeater *background.Repeater) {
	writableSince := time.Now()
	lastRound := time.Now()
	repeater.Every(ctx, repeater.LeaseCheckInterval(), nil, "end the leases that have run out", func() error {
		round, cancel := context.WithTimeout(ctx, l.duration)
		defer cancel()
		err := l.db.Write(round, func(tx database.Tx) error { return tx.Queue().Sweep(round) })
		if err != nil || time.Since(lastRound) > l.duration/2 || l.disk.IsDatabaseFull() {
			writableSince = time.Now()
		}
		lastRound = time.Now()
		if time.Since(writableSince) < l.duration {
			return err
		}
		return l.TakeBackOverdue(round)
	})
}

// TakeBackOverdue ends the leases that have run out, except those that are renewed meanwhile.
func (l *Leases) TakeBackOverdue(ctx context.Context) error {
	overdue, err := l.db.JobLeases().Overdue(ctx, "")
	if err != nil {
		return err
	}
	_, err = l.takeBackEach(ctx, overdue, "has stopped answering")
	return err
}

// takeBackFrom ends all leases of an agent, even those that are renewed meanwhile.
func (l *Leases) takeBackFrom(ctx context.Context, agentID string, why leaseEnd) error {
	for {
		leased, err := l.db.JobLeases().Overdue(ctx, agentID)
		if err != nil {
			return err
		}
		anyRenewed, err := l.takeBackEach(ctx, leased, why)
		if err != nil || !anyRenewed {
			return err
		}
	}
}

// takeBackEach tries every job, so that one failure holds up no other job. It returns the first error.
func (l *Leases) takeBackEach(
	ctx context.Context, jobs []record.QueuedJob, why leaseEnd,
) (anyRenewed bool, first error) {
	for _, leased := range jobs {
		err := l.takeBack(ctx, leased, why)
		if errors.Is(err, database.ErrFenced) {
			anyRenewed = true
		} else if first == nil {
			first = err
		}
	}
	return anyRenewed, first
}

// takeBack ends a job's lease. It fails with database.ErrFenced if the lease has changed since the job was read.
func (l *Leases) takeBack(ctx context.Context, leased record.QueuedJob, why leaseEnd) error {
	return l.db.Write(ctx, func(tx database.Tx) error {
		locked, err := tx.JobLeases().Lock(ctx, leased)
		if err != nil {
			return err
		}
		return l.end(ctx, tx, locked, why)
	})
}

// renew extends the lease of a caller's job, and returns the job with its row locked.
// It fails with database.ErrFenced if the lease has ended.
func (l *Leases) renew(ctx context.Context, tx database.Tx, caller *auth.Caller) (record.QueuedJob, error) {
	return tx.JobLeases().Renew(ctx, caller.Job, l.duration)
}

// mayStartAgain reports whether a job may go to another agent. That is not allowed once the job may have had side
// effects.
func mayStartAgain(leased record.QueuedJob) bool {
	mayHaveHadEffects := leased.Began && leased.HasEffects
	return !leased.Canceled && !mayHaveHadEffects
}

// end decides what becomes of a job whose agent is done with it. The transaction has locked the job's row.
func (l *Leases) end(ctx context.Context, tx database.Tx, locked record.QueuedJob, why leaseEnd) error {
	switch {
	case locked.State != record.Leased:
		// The job has its outcome already.
		return tx.JobLeases().End(ctx, locked)
	case locked.Canceled:
		return tx.Queue().Finish(ctx, locked, record.Completion{Outcome: job.Outcome{Status: job.Canceled}})
	case why == neverHeard && !locked.Began:
		return tx.JobLeases().Requeue(ctx, locked)
	}

	agent, err := tx.Agents().Get(ctx, locked.Agent)
	if err != nil {
		return err
	}
	cause := fmt.Sprintf("agent %s %s", agent.Name, why)
	if mayStartAgain(locked) && locked.Fence < maxLeases {
		return l.requeue(ctx, tx, locked, cause)
	}

	lost := record.Completion{
		Outcome: job.Outcome{Status: job.Lost, Result: job.Result{Host: agent.Name}},
		Error:   fmt.Sprintf("job %s is lost, as %s", locked.Name, cause),
	}
	if mayStartAgain(locked) {
		warning := fmt.Sprintf("%s; it has been with an agent %d times, and none has ended it", cause, locked.Fence)
		lost.Outcome.Warnings = []string{warning}
		if why.tellsOfFullDisk() {
			lost.Fix = "make room on the disk of agent " + agent.Name
		}
	} else {
		lost.Outcome.Warnings = []string{cause + "; it may have had side effects, and so is not run again"}
		lost.Fix = "find out what it has done, as from `ingot logs`, and then run `ingot rerun " + locked.Run + "`"
	}
	l.log.Warn("a job is lost", "run", locked.Run, "job", locked.Name, "cause", cause)
	return tx.Queue().Finish(ctx, locked, lost)
}

// tellsOfFullDisk reports whether an agent has given a job back for lack of space. The protocol carries only the
// agent's message, so the text is matched. The result affects only the advice that is shown for a lost job.
func (e leaseEnd) tellsOfFullDisk() bool { return fault.IsDiskFull(errors.New(string(e))) }

// requeue puts a locked job back into the queue, and tells its run why.
func (l *Leases) requeue(ctx context.Context, tx database.Tx, locked record.QueuedJob, cause string) error {
	l.log.Warn("requeuing a job", "run", locked.Run, "job", locked.Name, "cause", cause)
	l.metrics.CountRequeue()
	if err := tx.JobLeases().Requeue(ctx, locked); err != nil {
		return err
	}
	event := record.Event{Kind: record.JobRequeued, Job: locked.Name, Text: cause + "; it will start again"}
	return tx.Events().Append(ctx, record.RunLease{Run: locked.Run}, event)
}
