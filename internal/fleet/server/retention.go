package server

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/store/budget"
)

// auditRetention is the least time that the audit log is kept for.
const auditRetention = 400 * 24 * time.Hour

func (s *Server) retain(ctx context.Context) {
	s.every(ctx, min(time.Hour, max(s.Retention/10, time.Second)), nil, "delete what has expired", func() error {
		return errors.Join(s.expireAll(ctx, time.Now()), s.dropMirrors(ctx))
	})
}

// expireAll takes one reading of the clock. It deletes only what earlier readings agree to be old.
func (s *Server) expireAll(ctx context.Context, now time.Time) error {
	runs, runsErr := s.db.Cutoff(ctx, "runs", now, s.Retention)
	audit, auditErr := s.db.Cutoff(ctx, "the audit log", now, max(auditRetention, s.Retention))
	agents, agentsErr := s.db.Cutoff(ctx, "agents", now, max(s.Config.EvidenceRetention, s.Retention))
	if err := errors.Join(runsErr, auditErr, agentsErr); err != nil {
		return err
	}
	return errors.Join(
		s.expire(ctx, runs.Add(s.Retention)),
		s.trimScratch(ctx, now.Sub(runs)),
		s.db.Triggers().Expire(ctx, audit),
		s.db.AuditLog().Expire(ctx, audit),
		s.db.Write(ctx, func(tx database.Tx) error { return tx.Cache().ExpireRevocations(ctx, audit) }),
		s.db.Agents().Expire(ctx, agents),
		// These two delete nothing.
		s.expireHolds(ctx, now),
		s.db.Agents().RetireSilent(ctx, now.Add(-time.Hour)),
	)
}

// expire deletes the runs that ended, and the results and blobs that were last used, longer than the retention before a time.
func (s *Server) expire(ctx context.Context, now time.Time) error {
	cutoff := now.Add(-s.Retention)
	for more := true; more; {
		if err := s.db.Write(ctx, func(tx database.Tx) (err error) {
			more, err = tx.Runs().Expire(ctx, cutoff)
			return err
		}); err != nil {
			return err
		}
	}
	oldest, err := s.db.Runs().OldestStart(ctx, now)
	err = errors.Join(err, s.keepReleases(ctx), s.db.CommitStatuses().Expire(ctx, cutoff), s.db.Cache().ExpireEntries(ctx, cutoff))
	if err != nil {
		return err
	}
	// A run that is under way may still need all that it has used.
	if oldest.Before(cutoff) {
		cutoff = oldest
	}
	for {
		blobs, err := s.db.Blobs().Expire(ctx, cutoff)
		if err != nil || len(blobs) == 0 {
			return err
		}
		for _, blob := range blobs {
			if err := s.blobs.remove(ctx, blob); err != nil && !errors.Is(err, fs.ErrNotExist) {
				s.Log.Warn("cannot delete a blob", "project", blob.Project, "digest", blob.Digest, "error", err)
			}
		}
	}
}

// keepReleases counts as a use of all that a rollback needs.
func (s *Server) keepReleases(ctx context.Context) error {
	runs, err := s.db.Deployments().KeptRuns(ctx)
	for _, id := range runs {
		dossier, failure := s.db.Runs().WithPlan(ctx, id)
		ends, endsErr := s.db.Jobs().Ends(ctx, id)
		failure = cmp.Or(failure, endsErr)
		if failure == nil {
			_, failure = s.db.Blobs().Missing(ctx, dossier.Run.Project,
				append(blobsOf(dossier, ends), dossier.Run.Evidence))
		}
		err = errors.Join(err, failure)
	}
	return err
}

// trimScratch gives each project an equal share of the disk budget.
func (s *Server) trimScratch(ctx context.Context, unusedFor time.Duration) (err error) {
	folders, _ := os.ReadDir(s.path("scratch"))
	for _, folder := range folders {
		store, failure := s.blobs.storeAt(s.path("scratch", folder.Name()))
		if failure == nil {
			_, failure = budget.Disk{Store: store}.Trim(ctx, budget.Policy{
				Limit:     s.Config.DiskBudget / int64(len(folders)),
				UnusedFor: max(unusedFor, time.Hour),
			})
		}
		err = errors.Join(err, failure)
	}
	return err
}
