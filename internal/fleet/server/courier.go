package server

import (
	"context"
	"errors"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/forge"
)

const reportTrouble = "cannot report a status: "

func (s *Server) sendStatuses(ctx context.Context) {
	errands[record.StatusSender]{
		what: "send commit statuses", topic: database.StatusesTopic, take: s.db.CommitStatuses().TakeSenders, do: s.carryStatuses,
		put: func(ctx context.Context, c record.StatusSender, pause time.Duration) error {
			return s.db.CommitStatuses().PostponeSender(ctx, c, pause)
		},
	}.run(ctx, s)
}

// carryStatuses sends a project's until there are none, or the forge fails.
func (s *Server) carryStatuses(ctx context.Context, c *record.StatusSender) (pause time.Duration, err error) {
	repository, err := s.connection(ctx, c.Project)
	for err == nil {
		var status record.CommitStatus
		status, err = s.db.CommitStatuses().Next(ctx, c.Project)
		if errors.Is(err, database.ErrNotFound) {
			return 0, nil
		} else if err != nil {
			break
		}
		// The project may have gone over to plain git.
		var failure error
		if repository.forge != nil {
			failure = repository.forge.Report(ctx, status.Status)
		}
		s.noteTrouble(ctx, repository, reportTrouble, failure)
		if isRefused := errors.Is(failure, forge.ErrRefused); failure == nil || isRefused {
			c.Failures = 0
			err = s.db.CommitStatuses().MarkSent(ctx, status, isRefused)
			continue
		}
		c.Failures++
		return retryAfter(failure, c.Failures, 30*time.Second), s.db.CommitStatuses().Demote(ctx, status)
	}
	return time.Second, err
}

// retryAfter doubles from a second, unless the forge has named a time.
func retryAfter(failure error, failures int, longest time.Duration) time.Duration {
	if limited, is := errors.AsType[*forge.Limited](failure); is {
		return min(max(time.Until(limited.Until), time.Second), time.Hour)
	}
	return min(time.Second<<min(max(failures-1, 0), 10), longest)
}
