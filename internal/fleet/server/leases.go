package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/job"
)

// maxLeases ends a job that takes down each agent that it is given to.
const maxLeases = 10

func mayRepeat(j record.QueuedJob) bool { return !j.Canceled && (!j.Began || !j.HasEffects) }

// endLease decides what becomes of a locked job whose agent is done with it. what continues "agent NAME", or is empty if that never heard of the job.
func (s *Server) endLease(ctx context.Context, tx database.Tx, j record.QueuedJob, what string) error {
	switch {
	case j.State != record.Leased:
		return tx.JobLeases().End(ctx, j)
	case j.Canceled:
		return tx.Queue().Finish(ctx, j, record.Completion{Outcome: job.Outcome{Status: job.Canceled}})
	case what == "" && !j.Began:
		return tx.JobLeases().Requeue(ctx, j)
	}
	agent, err := tx.Agents().Get(ctx, j.Agent)
	if err != nil {
		return err
	}
	cause := fmt.Sprintf("agent %s %s", agent.Name, what)
	end := record.Completion{
		Outcome: job.Outcome{Status: job.Lost, Result: job.Result{Host: agent.Name}},
		Error:   fmt.Sprintf("job %s is lost, as %s", j.Name, cause),
	}
	if fault.IsDiskFull(errors.New(what)) {
		end.Fix = "make room on the disk of agent " + agent.Name
	}
	switch {
	case !mayRepeat(j):
		end.Outcome.Warnings = []string{cause + "; it may have had side effects, and so is not run again"}
		end.Fix = "find out what it has done, as from `ingot logs`, and then run `ingot rerun " + j.Run + "`"
	case j.Fence >= maxLeases:
		end.Outcome.Warnings = []string{
			fmt.Sprintf("%s; it has been with an agent %d times, and none has ended it", cause, j.Fence),
		}
	default:
		return s.requeue(ctx, tx, j, cause)
	}
	s.Log.Warn("a job is lost", "run", j.Run, "job", j.Name, "cause", cause)
	return tx.Queue().Finish(ctx, j, end)
}

func (s *Server) requeue(ctx context.Context, tx database.Tx, j record.QueuedJob, cause string) error {
	s.Log.Warn("requeuing a job", "run", j.Run, "job", j.Name, "cause", cause)
	s.metrics.requeues.Inc()
	return cmp.Or(tx.JobLeases().Requeue(ctx, j), tx.Events().Append(ctx, record.RunLease{Run: j.Run}, record.Event{
		Kind: record.JobRequeued,
		Job:  j.Name,
		Text: cause + "; it will start again",
	}))
}

// takeBack ends a lease, unless it has been renewed since the job was read.
func (s *Server) takeBack(ctx context.Context, j record.QueuedJob, what string) error {
	return s.db.Write(ctx, func(tx database.Tx) error {
		held, err := tx.JobLeases().Lock(ctx, j)
		if err != nil {
			return err
		}
		return s.endLease(ctx, tx, held, what)
	})
}

// takeAllBack ends an agent's leases, or without one all that have run out.
func (s *Server) takeAllBack(ctx context.Context, agent, what string) error {
	for again := true; again; {
		jobs, err := s.db.JobLeases().Overdue(ctx, agent)
		again = false
		for _, j := range jobs {
			if failure := s.takeBack(ctx, j, what); errors.Is(failure, database.ErrFenced) {
				again = agent != ""
			} else {
				err = cmp.Or(err, failure)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// reap ends the leases that have run out. While the server or its database was away or full,
// no agent could renew one, so each then gets a whole lease's time to do so.
func (s *Server) reap(ctx context.Context) {
	reachable := time.Now()
	last := time.Now()
	s.every(ctx, min(time.Second, s.Lease/6), nil, "end the leases that have run out", func() error {
		ctx, cancel := context.WithTimeout(ctx, s.Lease)
		defer cancel()
		err := s.db.Write(ctx, func(tx database.Tx) error { return tx.Queue().Sweep(ctx) })
		if err != nil || time.Since(last) > s.Lease/2 || s.space.isDatabaseFull() {
			reachable = time.Now()
		}
		last = time.Now()
		if time.Since(reachable) < s.Lease {
			return err
		}
		return s.takeAllBack(ctx, "", "has stopped answering")
	})
}
