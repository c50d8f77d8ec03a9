package server

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ingot-ci/ingot/internal/fault/panics"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/job"
)

// This file decides which runs a replica takes charge of, and ends those that no replica can carry through.

const (
	// maxTakeovers ends a run that is given up again and again.
	maxTakeovers = 50
	// maxStrikes ends a run that kills its replicas in a way that none can recover from, as by using up their memory.
	maxStrikes = 5
)

// The reasons for which the server ends a run as lost. Only its log has the stack of a panic, which may hold secrets.
var (
	errPanicked  = errors.New("the server has met a bug of its own in this run; its log says which")
	errFatal     = fmt.Errorf("the server has died %d times in a row while it was working on this run", maxStrikes)
	errTakeovers = fmt.Errorf("the server has failed %d times to carry the run on; its log says why", maxTakeovers)
)

// takeRuns starts a coordinator for each run that has none.
func (s *Server) takeRuns(ctx context.Context) {
	added, stop := s.db.Subscribe(database.RunsTopic)
	defer stop()
	var running sync.WaitGroup
	defer running.Wait()
	// A replica's death gives a strike to all its runs. Trying the suspects one by one finds the one that is to blame.
	var tryingSuspect atomic.Bool
	s.every(ctx, min(time.Second, s.Lease/6), added, "take runs", func() error {
		// The runs wait for room, or go to a replica that has some.
		if s.space.measure() != "" {
			return nil
		}
		// A charge that is taken as the server stops has to be known, to be given up.
		taking, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		charges, err := s.db.RunLeases().Take(taking, s.Lease, 100, !tryingSuspect.Load())
		for _, charge := range charges {
			survived := func() {}
			if charge.Crashes >= database.SuspectCrashes {
				tryingSuspect.Store(true)
				survived = sync.OnceFunc(func() { tryingSuspect.Store(false) })
			}
			running.Go(func() { s.coordinate(ctx, charge, survived) })
		}
		return err
	})
}

// coordinate ends a run, or else gives up its charge. It calls survived once the run has proved harmless.
func (s *Server) coordinate(ctx context.Context, charge record.RunLease, survived func()) {
	defer survived()
	err := s.endRun(ctx, charge, survived)
	if err == nil {
		return
	}
	pause := time.Duration(0)
	if ctx.Err() == nil {
		pause = min(time.Duration(charge.Fence)*time.Second, s.Lease)
		s.space.note(err, pause)
		s.Log.Warn("giving up the charge of a run", "run", charge.Run, "error", err)
	}
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = s.db.RunLeases().ResetCrashes(leaving, charge)
	_ = s.db.RunLeases().Renew(leaving, charge, pause)
}

// endRun tries up to three ways, each of which reads less of the run than the one before:
// to carry it through, to stop its jobs and conclude it, and only to mark it as lost.
func (s *Server) endRun(ctx context.Context, charge record.RunLease, survived func()) error {
	var verdict error
	switch {
	case charge.Crashes > maxStrikes:
		return s.forfeit(ctx, charge, errFatal)
	case charge.Crashes == maxStrikes:
		verdict = errFatal
	case charge.Fence > maxTakeovers:
		verdict = errTakeovers
	}
	for range 2 {
		err := s.carry(ctx, charge, verdict, survived)
		if !panics.Is(err) {
			return err
		}
		s.Log.Error("a run has caused a panic", "run", charge.Run, "error", err)
		verdict = errPanicked
	}
	return s.forfeit(ctx, charge, verdict)
}

// tryTrigger keeps a commit that kills each replica that reads it from being tried for ever.
// At maxStrikes it becomes a run that is lost. If even that is fatal, it starts no run.
func (s *Server) tryTrigger(ctx context.Context, t *record.Trigger) (pause time.Duration, err error) {
	if t.Crashes > maxStrikes {
		s.Log.Error("a commit does not run", "project", t.Project, "ref", t.Ref, "commit", t.Commit, "error", errFatal)
		return 0, s.db.Write(ctx, func(tx database.Tx) error { return tx.Triggers().Close(ctx, *t) })
	}
	pause, err = s.handleTrigger(ctx, t)
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = s.db.Triggers().ResetCrashes(leaving, *t)
	return pause, err
}

// forfeit ends a run as lost without reading its plan. The agents of its jobs find their leases gone.
func (s *Server) forfeit(ctx context.Context, charge record.RunLease, verdict error) error {
	return panics.Catch(func() error {
		run, err := s.db.Runs().Get(ctx, charge.Run)
		if err != nil {
			return err
		}
		run.Status = job.Lost
		run.Error = verdict.Error()
		run.Finished = time.Now().UTC()
		run.Held = false
		s.Log.Error("a run cannot be concluded, and is marked as lost", "run", run.ID, "error", verdict)
		return s.db.Write(ctx, func(tx database.Tx) error {
			if err := tx.Deployments().EndOpen(ctx, run.ID, "", job.Lost); err != nil {
				return err
			}
			return tx.Runs().Finish(ctx, charge, run, true)
		})
	})
}
