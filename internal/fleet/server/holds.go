package server

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
)

// A fork's run is held until a member approves it. No replica takes charge of it before, so it pulls no image and reaches no agent.

const (
	// approvalLife is how long a fork's run or a deployment waits for approval.
	approvalLife = 7 * 24 * time.Hour
	maxHeld      = 200
)

func (s *Server) decideHold(ctx context.Context, b *bearer, action string, run record.Run, decision api.Decision) error {
	dossier, err := s.db.Runs().WithPlan(ctx, run.ID)
	if err != nil {
		return err
	}
	if decision.Reject {
		run.Error = strings.TrimSuffix(b.name()+" has rejected it: "+printable(decision.Comment), ": ")
	} else {
		run.Held = false
		run.ApprovedBy = b.name()
	}
	err = s.audited(ctx, b, action+" run", fmt.Sprintf("%s of a fork, at %s", run.ID, run.Commit.SHA),
		func(tx database.Tx) error {
			if err := tx.Runs().EndHold(ctx, run); err != nil || decision.Reject {
				return err
			}
			dossier.Run = run
			return s.herald(&dossier).accepted(ctx, tx)
		})
	return lacks(err, "run %s waits for no approval", run.ID)
}

// expireHolds also ends the oldest of a project that has too many.
func (s *Server) expireHolds(ctx context.Context, now time.Time) error {
	held, err := s.db.Runs().Held(ctx)
	left := map[string]int{}
	for _, run := range held {
		left[run.Project]++
	}
	for _, run := range held {
		left[run.Project]--
		if left[run.Project] < maxHeld && now.Sub(run.Started) < approvalLife {
			continue
		}
		run.Error = "no member has approved it in time"
		if failure := s.db.Write(ctx, func(tx database.Tx) error { return tx.Runs().EndHold(ctx, run) }); !errors.Is(failure,
			database.ErrNotFound) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
