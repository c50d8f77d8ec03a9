package server

import (
	"cmp"
	"context"
	"errors"
	"time"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
)

// runFor answers for another project's run as for one that does not exist.
func (s *Server) runFor(ctx context.Context, b *bearer, id string) (run record.Run, err error) {
	err = database.ErrNotFound
	if checkName("", id) == nil {
		run, err = s.db.Runs().Get(ctx, id)
	}
	if errors.Is(err, database.ErrNotFound) || err == nil && b.roles.in(run.Project) == "" {
		return record.Run{}, refuse(connect.CodeNotFound, "there is no run %.100q", id)
	}
	return run, cmp.Or(err, b.checkRole(run.Project))
}

func (s *Server) getRun(ctx context.Context, b *bearer, ref api.RunRef) (api.RunDetail, error) {
	if _, err := s.runFor(ctx, b, ref.Run); err != nil {
		return api.RunDetail{}, err
	}
	dossier, err := s.db.Runs().WithPlan(ctx, ref.Run)
	return api.RunDetail{Run: convert.ToAPIRun(dossier.Run), Jobs: dossier.Plan.JobNames, Definition: convert.ToAPIDefinition(dossier.Plan.Definition)}, err
}

func (s *Server) follow(ctx context.Context, b *bearer, cursor api.Cursor) (news api.EventPage, err error) {
	changed, stop := s.db.Subscribe(database.EventsTopic(cursor.Run))
	defer stop()
	for began := time.Now(); ; {
		// Read first, as no event follows a run's end.
		run, err := s.runFor(ctx, b, cursor.Run)
		if err != nil {
			return news, err
		}
		news.Trouble = s.troubleFor(run)
		events, next, err := s.db.Events().After(ctx, run.ID, cursor.After)
		news.Events = convert.Each(events, convert.ToAPIEvent)
		news.Next = next
		if err != nil || len(news.Events) > 0 {
			return news, err
		}
		news.Events = []api.Event{}
		if run.Status != record.Running {
			news.Ended = new(convert.ToAPIRun(run))
		}
		// Trouble is told early, though not at once, or a client would do nothing but ask.
		waited := time.Since(began)
		if news.Ended != nil || waited > api.Wait || news.Trouble != "" && waited > time.Second {
			return news, nil
		}
		select {
		case <-ctx.Done():
			return news, ctx.Err()
		case <-changed:
		case <-time.After(2 * time.Second):
		}
	}
}

// troubleFor says what may be holding a run up on this replica, or is empty.
func (s *Server) troubleFor(run record.Run) string {
	if run.Status != record.Running {
		return ""
	}
	return s.space.trouble()
}

func (s *Server) cancelRun(ctx context.Context, b *bearer, ref api.RunRef) error {
	run, err := s.runFor(ctx, b, ref.Run)
	if err != nil {
		return err
	} else if run.Status != record.Running {
		return unable("run %s has ended already, as %s", run.ID, run.Status)
	}
	return s.audited(ctx, b, "cancel run", run.ID, func(tx database.Tx) error { return tx.Runs().Cancel(ctx, run.ID) })
}
