package database

import (
	"cmp"
	"context"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/pipeline"
)

// Repository is one that is connected.
type Repository struct {
	api.Repository
	// Hook is the last part of its webhook's path.
	Hook string
	// Secrets is sealed.
	Secrets []byte
}

const selectRepositories = "SELECT data, trouble, hook, secrets FROM repositories "

func repositoryColumns(r *Repository) []any {
	return []any{document(&r.Repository), &r.Trouble, &r.Hook, &r.Secrets}
}

// Repositories returns them by project.
func (tx Tx) Repositories(ctx context.Context) ([]Repository, error) {
	return all(ctx, tx, repositoryColumns, selectRepositories+"ORDER BY project")
}

// Repository returns a project's.
func (tx Tx) Repository(ctx context.Context, project string) (Repository, error) {
	return one(ctx, tx, repositoryColumns, selectRepositories+"WHERE project = $1", project)
}

// Hooked returns the one that has a webhook.
func (tx Tx) Hooked(ctx context.Context, hook string) (Repository, error) {
	return one(ctx, tx, repositoryColumns, selectRepositories+"WHERE hook = $1", hook)
}

// Poll is a repository's refs as they were last seen. Commits is nil where they are not known.
type Poll struct {
	Commits map[string]string `json:"commits"`
}

// PutRepository connects one, or replaces the connection. What has waited for the last is tried again at once.
func (tx Tx) PutRepository(ctx context.Context, r Repository, seen Poll) error {
	tx.notify(TriggersTopic)
	tx.notify(StatusesTopic)
	due := int64(0)
	r.Token = ""
	r.Trouble = ""
	if r.Poll > 0 {
		now, err := tx.Now(ctx)
		if err != nil {
			return err
		}
		due = now.Add(r.Poll).UnixMilli()
	}
	return cmp.Or(tx.do(ctx, `INSERT INTO repositories VALUES ($1, $2, $3, $4, '', $5, $6)
		ON CONFLICT (project) DO UPDATE SET hook = $2, data = $3, secrets = $4, trouble = '', refs = $5, due = $6`,
		r.Project, r.Hook, document(&r.Repository), r.Secrets, document(&seen), due),
		tx.do(ctx, "UPDATE triggers SET due = 1 WHERE project = $1 AND due > 0", r.Project),
		tx.do(ctx, "UPDATE statuses SET sent = FALSE WHERE project = $1 AND refused", r.Project),
		tx.do(ctx, "INSERT INTO couriers VALUES ($1, 0, 0) ON CONFLICT (project) DO UPDATE SET due = 0, failures = 0",
			r.Project))
}

// DeleteRepository leaves the project's runs and settings.
func (tx Tx) DeleteRepository(ctx context.Context, project string) error {
	err := tx.change(ctx, "DELETE FROM repositories WHERE project = $1", project)
	for _, table := range []string{"schedules", "triggers", "statuses", "couriers"} {
		err = cmp.Or(err, tx.do(ctx, "DELETE FROM "+table+" WHERE project = $1", project))
	}
	return err
}

// NoteTrouble says what is wrong with a repository. Trouble that starts with topic ends with an empty text.
func (tx Tx) NoteTrouble(ctx context.Context, project, topic, text string) error {
	if text == "" {
		return tx.do(ctx, "UPDATE repositories SET trouble = '' WHERE project = $1 AND trouble LIKE $2", project,
			topic+"%")
	}
	return tx.do(ctx, "UPDATE repositories SET trouble = $2 WHERE project = $1", project, topic+text)
}

// TakePolls returns the projects whose repository is to be polled, and keeps other replicas from them for a time.
func (tx Tx) TakePolls(ctx context.Context, lease time.Duration) ([]string, error) {
	return take(ctx, tx, only[string], "repositories", "project", "due > 0", "", "project", lease)
}

// LastPoll locks a repository's row.
func (tx Tx) LastPoll(ctx context.Context, project string) (Poll, error) {
	return one(ctx, tx, asJSON[Poll], "UPDATE repositories SET due = due WHERE project = $1 RETURNING refs", project)
}

// PutPoll stores what a poll has seen.
func (tx Tx) PutPoll(ctx context.Context, project string, seen Poll) error {
	return tx.do(ctx, "UPDATE repositories SET refs = $2 WHERE project = $1", project, document(&seen))
}

// PollAfter sets the time of the next poll.
func (tx Tx) PollAfter(ctx context.Context, project string, pause time.Duration) error {
	return tx.do(ctx, "UPDATE repositories SET due = "+tx.clock()+" + $2 WHERE project = $1 AND due > 0",
		project, pause.Milliseconds())
}

// Schedule is one of a project's default branch. Due is zero for one that never comes.
type Schedule struct {
	Project string
	pipeline.Schedule
	Due time.Time
}

const selectSchedules = "SELECT project, name, cron, due FROM schedules "

func scheduleColumns(s *Schedule) []any {
	return []any{&s.Project, &s.Name, &s.Cron, (*moment)(&s.Due)}
}

// PutSchedules replaces a project's. One that is as it was keeps its time.
func (tx Tx) PutSchedules(ctx context.Context, project string, schedules []Schedule) error {
	earlier, err := all(ctx, tx, scheduleColumns,
		"DELETE FROM schedules WHERE project = $1 RETURNING project, name, cron, due", project)
	for _, s := range schedules {
		for _, was := range earlier {
			if was.Schedule == s.Schedule {
				s.Due = was.Due
			}
		}
		err = cmp.Or(err, tx.do(ctx, "INSERT INTO schedules VALUES ($1, $2, $3, $4)", project, s.Name, s.Cron,
			max(s.Due.UnixMilli(), 0)))
	}
	return err
}

// Schedules returns those of all projects.
func (tx Tx) Schedules(ctx context.Context) ([]Schedule, error) {
	return all(ctx, tx, scheduleColumns, selectSchedules)
}

// DueSchedules returns those whose time has come.
func (tx Tx) DueSchedules(ctx context.Context, at time.Time) ([]Schedule, error) {
	return all(ctx, tx, scheduleColumns, selectSchedules+"WHERE due > 0 AND due <= $1", at.UnixMilli())
}

// AdvanceSchedule is true for the one caller that finds it still due.
func (tx Tx) AdvanceSchedule(ctx context.Context, s Schedule, next time.Time) (bool, error) {
	return tx.exec(ctx, "UPDATE schedules SET due = $4 WHERE project = $1 AND name = $2 AND due = $3", s.Project,
		s.Name, s.Due.UnixMilli(), max(next.UnixMilli(), 0))
}
