package statuses

import (
	"context"
	"errors"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/database/topic"
	"github.com/ingot-ci/ingot/internal/fleet/forge"
	"github.com/ingot-ci/ingot/internal/fleet/server/background"
	"github.com/ingot-ci/ingot/internal/fleet/server/repos"
)

const (
	// longestPause bounds the pause after a forge has failed, unless the forge names a time.
	longestPause = 30 * time.Second
	// ownFailurePause is the pause after an internal failure of the server.
	ownFailurePause = time.Second
)

// Sender sends the stored statuses to their forges. One replica at a time sends those of a project.
type Sender struct {
	db           *database.DB
	repositories *repos.Repositories
}

// NewSender returns a Sender of the statuses in a database.
func NewSender(db *database.DB, repositories *repos.Repositories) *Sender {
	return &Sender{db: db, repositories: repositories}
}

// Run sends statuses until the context ends.
func (s *Sender) Run(ctx context.Context, repeater *background.Repeater) {
	background.LeasedTasks[record.StatusSender]{
		What:     "send commit statuses",
		Topic:    topic.Statuses,
		Take:     s.db.CommitStatuses().TakeSenders,
		Do:       s.sendAll,
		Postpone: s.db.CommitStatuses().PostponeSender,
	}.Run(ctx, repeater)
}

// sendAll sends a project's statuses until none is left, or the forge fails.
func (s *Sender) sendAll(ctx context.Context, task *record.StatusSender) (pause time.Duration, err error) {
	connection, err := s.repositories.Open(ctx, task.Project)
	if err != nil {
		return ownFailurePause, err
	}
	for {
		status, err := s.db.CommitStatuses().Next(ctx, task.Project)
		if errors.Is(err, database.ErrNotFound) {
			return 0, nil
		}
		if err != nil {
			return ownFailurePause, err
		}

		failure := send(ctx, connection, status.Status)
		s.repositories.NoteTrouble(ctx, connection, repos.StatusTrouble, failure)
		// A status that the forge has refused would only be refused again.
		isRefused := errors.Is(failure, forge.ErrRefused)
		if failure != nil && !isRefused {
			task.Failures++
			return repos.RetryAfter(failure, task.Failures, longestPause), s.db.CommitStatuses().Demote(ctx, status)
		}

		task.Failures = 0
		if err := s.db.CommitStatuses().MarkSent(ctx, status, isRefused); err != nil {
			return ownFailurePause, err
		}
	}
}

// send drops the status of a project that has switched to plain git since the status was stored.
func send(ctx context.Context, connection *repos.Connection, status forge.Status) error {
	if connection.Client == nil {
		return nil
	}
	return connection.Client.Report(ctx, status)
}
