package triggers

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/database/topic"
	"github.com/ingot-ci/ingot/internal/fleet/forge"
	"github.com/ingot-ci/ingot/internal/fleet/server/background"
	"github.com/ingot-ci/ingot/internal/fleet/server/repos"
	"github.com/ingot-ci/ingot/internal/fleet/server/text"
)

// Poller stores a trigger for each ref that has moved in a repository without a webhook.
type Poller struct {
	db           *database.DB
	repositories *repos.Repositories
}

// NewPoller returns the Poller of the given repositories.
func NewPoller(db *database.DB, repositories *repos.Repositories) *Poller {
	return &Poller{db: db, repositories: repositories}
}

// Run polls each repository when it is due, until the context ends.
func (p *Poller) Run(ctx context.Context, repeater *background.Repeater) {
	background.LeasedTasks[string]{
		What:  "poll a repository",
		Topic: topic.Triggers,
		Take:  p.db.Repositories().TakePolls,
		Do: func(ctx context.Context, project *string) (time.Duration, error) {
			return p.poll(ctx, *project)
		},
		Postpone: p.db.Repositories().PollAfter,
	}.Run(ctx, repeater)
}

// poll looks at the refs of a project's repository once, and returns the pause before the next poll.
func (p *Poller) poll(ctx context.Context, project string) (time.Duration, error) {
	connection, err := p.repositories.Open(ctx, project)
	if err != nil {
		return repos.DefaultPoll, err
	}
	refs, readErr := connection.Mirror.Refs(ctx)
	p.repositories.NoteTrouble(ctx, connection, repos.ReadTrouble, readErr)
	if readErr != nil {
		// NoteTrouble has logged the error.
		return connection.Poll, nil
	}
	err = p.db.Write(ctx, func(tx database.Tx) error { return storePushes(ctx, tx, project, repos.SnapshotOf(refs)) })
	return connection.Poll, err
}

// storePushes adds a trigger for each difference from the last poll's refs, and stores the current refs.
// If the earlier refs are not known, it adds no trigger.
func storePushes(ctx context.Context, tx database.Tx, project string, current record.RefSnapshot) error {
	last, err := tx.Repositories().LockRefs(ctx, project)
	if err != nil {
		return err
	}
	if last.Commits == nil {
		return tx.Repositories().PutRefs(ctx, project, current)
	}

	pushes := pushesBetween(last.Commits, current.Commits)
	if len(pushes) == 0 {
		return nil
	}
	for _, push := range pushes {
		if _, err := tx.Triggers().Add(ctx, project, "poll "+text.RandomID(), record.Cause{Event: push}); err != nil {
			return err
		}
	}
	return tx.Repositories().PutRefs(ctx, project, current)
}

// pushesBetween returns an event for each ref that has been added, moved or deleted, in the order of their names.
func pushesBetween(before, after map[string]string) []forge.Event {
	refs := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(refs)
	var pushes []forge.Event
	for _, ref := range slices.Compact(refs) {
		if before[ref] != after[ref] {
			push := forge.Event{Ref: ref, Before: before[ref], Commit: after[ref], Gone: after[ref] == ""}
			pushes = append(pushes, push)
		}
	}
	return pushes
}
