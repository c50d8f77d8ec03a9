package database

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

// State is where a job in the queue stands.
type State string

// The states. A job is Done when it has an outcome, and Taken once its run has recorded that.
const (
	Queued State = "queued"
	Leased State = "leased"
	Done   State = "done"
	Taken  State = "taken"
)

// Job is one in the queue.
type Job struct {
	ID, Run, Name, Project, Scope string
	// Needs holds capabilities, in order, with spaces between. Group is that of `concurrency`, or empty.
	Needs, Group string
	// Turn is the run whose age decides in the group.
	Turn string
	// Warm is the agent that last ran a job of this name. Enqueue finds it.
	Warm string
	// Effects is true if it may have side effects, and Afresh if it reuses no step.
	Effects, Afresh bool
	Steps           int
	Queued          time.Time
	State           State
	// Fence counts its leases. Each has a credential of its own.
	Fence int64
	Agent string
	Lease time.Time
	// Began is true once the lease's holder has been told to go ahead.
	Began    bool
	Batches  int
	Canceled bool
	// Claimed is when an agent last took it.
	Claimed time.Time
	Printed Printed
}

const jobFields = "id, run, name, project, scope, needs, grp, turn, warm, effects, afresh, steps, queued, state, fence, agent, lease, began, batches, canceled, claimed, printed"

func jobColumns(j *Job) []any {
	return []any{
		&j.ID, &j.Run, &j.Name, &j.Project, &j.Scope, &j.Needs, &j.Group, &j.Turn, &j.Warm, &j.Effects, &j.Afresh,
		&j.Steps, (*moment)(&j.Queued), &j.State,
		&j.Fence, &j.Agent, (*moment)(&j.Lease), &j.Began, &j.Batches, &j.Canceled, (*moment)(&j.Claimed),
		document(&j.Printed),
	}
}

// Enqueue is false for a job that its run has in the queue already.
func (tx Tx) Enqueue(ctx context.Context, j Job, task *api.Task, secrets []byte) (bool, error) {
	tx.notify(QueueTopic)
	added, err := tx.exec(ctx, `INSERT INTO queue (id, run, name, project, scope, needs, grp, turn, warm, effects, afresh, steps, queued, state)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, coalesce((SELECT agent FROM placements WHERE project = $4 AND scope = $5 AND name = $3), ''), $9, $10, $11, $12, 'queued')
		ON CONFLICT DO NOTHING`,
		j.ID, j.Run, j.Name, j.Project, j.Scope, j.Needs, j.Group, j.Turn, j.Effects, j.Afresh, j.Steps, now())
	if err != nil || !added {
		return false, err
	}
	return true, tx.do(ctx, "INSERT INTO tasks (id, task, secrets) VALUES ($1, $2, $3)", j.ID, document(task), secrets)
}

// Waiting returns the oldest jobs of each kind, so that a long queue of one hides no other.
func (tx Tx) Waiting(ctx context.Context, eachKind int) ([]Job, error) {
	return all(ctx, tx, jobColumns, "SELECT "+jobFields+` FROM (
		SELECT *, row_number() OVER (PARTITION BY project, scope, needs, grp ORDER BY queued, id) AS place FROM queue WHERE state = 'queued'
	) AS kinds WHERE place <= $1 ORDER BY queued, id`, eachKind)
}

// JobsOf returns those of a run that are in a state.
func (tx Tx) JobsOf(ctx context.Context, run string, state State) ([]Job, error) {
	return all(ctx, tx, jobColumns, "SELECT "+jobFields+" FROM queue WHERE state = $2 AND run = $1", run, state)
}

// Enqueued returns the names of those of a run that have no recorded end.
func (tx Tx) Enqueued(ctx context.Context, run string) ([]string, error) {
	return all(ctx, tx, only[string], "SELECT name FROM queue WHERE run = $1 AND state <> 'taken'", run)
}

// ToCancel returns the ids of the jobs that an agent is to stop.
func (tx Tx) ToCancel(ctx context.Context, agent string) ([]string, error) {
	return all(ctx, tx, only[string], "SELECT id FROM queue WHERE state = 'leased' AND canceled AND agent = $1", agent)
}

// Holding is a slot that is in use.
type Holding struct{ Agent, Project, Scope, Group string }

// Holdings returns them all.
func (tx Tx) Holdings(ctx context.Context) ([]Holding, error) {
	return all(ctx, tx, func(h *Holding) []any { return []any{&h.Agent, &h.Project, &h.Scope, &h.Group} },
		"SELECT agent, project, scope, grp FROM queue WHERE state = 'leased'")
}

// Depth is the number of waiting jobs of one kind.
type Depth struct {
	Project, Scope, Needs string
	Jobs                  int
}

// Depths returns them all.
func (tx Tx) Depths(ctx context.Context) ([]Depth, error) {
	return all(ctx, tx, func(d *Depth) []any { return []any{&d.Project, &d.Scope, &d.Needs, &d.Jobs} },
		"SELECT project, scope, needs, count(*) FROM queue WHERE state = 'queued' GROUP BY project, scope, needs")
}

// Claim leases a job to an agent. It is ErrNotFound if another replica was quicker, or
// the agent may no longer work. An index refuses a second lease in a concurrency group.
func (tx Tx) Claim(ctx context.Context, id, agent, hash string, lease time.Duration) (Job, error) {
	return one(ctx, tx, jobColumns, `UPDATE queue SET state = 'leased', fence = fence + 1, agent = $2, hash = $3,
		lease = `+tx.clock()+` + $4, began = FALSE, batches = 0, claimed = $5, joint = (scope <> 'fork')
		WHERE id = (SELECT id FROM queue WHERE id = $1 AND state = 'queued'`+tx.skipLocked()+`)
		AND EXISTS (SELECT 1 FROM agents WHERE id = $2 AND state = 'active') RETURNING `+jobFields,
		id, agent, hash, lease.Milliseconds(), now())
}

// Task is what an agent is sent, with its secrets sealed.
type Task struct {
	api.Task
	Secrets []byte
}

// Task returns a job's.
func (tx Tx) Task(ctx context.Context, id string) (Task, error) {
	return one(ctx, tx, func(t *Task) []any { return []any{document(&t.Task), &t.Secrets} },
		"SELECT task, secrets FROM tasks WHERE id = $1", id)
}

// JobWith returns the job whose lease has a credential.
func (tx Tx) JobWith(ctx context.Context, hash string) (Job, error) {
	return one(ctx, tx, jobColumns, "SELECT "+jobFields+" FROM queue WHERE hash = $1 AND lease > 0", hash)
}

// Hold renews a lease, and returns the job as it stood before, with its row locked.
func (tx Tx) Hold(ctx context.Context, j Job, lease time.Duration) (Job, error) {
	held, err := one(ctx, tx, jobColumns, "UPDATE queue SET lease = "+tx.clock()+
		" + $3 WHERE id = $1 AND fence = $2 AND lease > 0 AND hash <> '' RETURNING "+jobFields,
		j.ID, j.Fence, lease.Milliseconds())
	return held, fenced(err)
}

// VoidCredentials ends those of an agent's jobs. It waits for the transactions that Hold one of these, and no more can.
func (tx Tx) VoidCredentials(ctx context.Context, agent string) error {
	return tx.do(ctx, "UPDATE queue SET hash = '' WHERE agent = $1 AND lease > 0", agent)
}

// Advance notes whether a job has begun, and how much of its events is stored.
func (tx Tx) Advance(ctx context.Context, j Job) error {
	return tx.do(ctx, "UPDATE queue SET began = $2, batches = $3, printed = $4 WHERE id = $1", j.ID, j.Began, j.Batches,
		document(&j.Printed))
}

// Finish gives a job its outcome, unless it has left the state and the lease in which it was read.
func (tx Tx) Finish(ctx context.Context, j Job, end api.Completion) error {
	tx.notify(JobsTopic(j.Run))
	tx.notify(QueueTopic)
	end.Outcome.Name = j.Name
	end.Outcome.Duration = time.Since(j.Queued)
	return fenced(cmp.Or(
		tx.change(ctx, "UPDATE queue SET state = 'done', lease = CASE WHEN $4 THEN lease ELSE 0 END WHERE id = $1 AND fence = $2 AND state = $3", j.ID, j.Fence, j.State, end.Uploading),
		tx.do(ctx, "UPDATE tasks SET completion = $2, secrets = NULL WHERE id = $1", j.ID, document(&end))))
}

// Requeue takes a job from its agent.
func (tx Tx) Requeue(ctx context.Context, j Job) error {
	tx.notify(QueueTopic)
	return tx.do(ctx, "UPDATE queue SET state = 'queued', agent = '', hash = '', lease = 0, warm = '', claimed = 0 WHERE id = $1", j.ID)
}

// EndLease is for a job that has its outcome.
func (tx Tx) EndLease(ctx context.Context, j Job) error {
	return tx.do(ctx, "UPDATE queue SET lease = 0 WHERE id = $1", j.ID)
}

// CancelJob returns the job as it stands.
func (tx Tx) CancelJob(ctx context.Context, run, name string) (Job, error) {
	j, err := one(ctx, tx, jobColumns,
		"UPDATE queue SET canceled = TRUE WHERE run = $1 AND name = $2 RETURNING "+jobFields, run, name)
	if j.State == Leased {
		tx.notify(AgentTopic(j.Agent))
	}
	return j, err
}

// Endings returns the outcomes of those jobs of a run that are Done, and that wanted takes.
func (tx Tx) Endings(
	ctx context.Context,
	run string,
	wanted func(name string) bool,
) (ends []api.Completion, err error) {
	names, err := all(ctx, tx, only[string], "SELECT name FROM queue WHERE state = 'done' AND run = $1", run)
	if err != nil {
		return nil, err
	}
	err = inBatches(run, slices.DeleteFunc(names, func(name string) bool { return !wanted(name) }),
		func(list string, args []any) error {
			batch, err := all(ctx, tx, asJSON[api.Completion],
				"SELECT completion FROM queue JOIN tasks USING (id) WHERE run = $1 AND name IN ("+list+")", args...)
			ends = append(ends, batch...)
			return err
		})
	return ends, err
}

// Overdue returns the jobs whose lease has run out, or all that an agent holds.
func (tx Tx) Overdue(ctx context.Context, orAgent string) ([]Job, error) {
	return all(ctx, tx, jobColumns, "SELECT "+jobFields+
		" FROM queue WHERE lease > 0 AND (lease < "+tx.clock()+" AND $1 = '' OR agent = $1)", orAgent)
}

// Seize locks a job whose lease is the same as when it was read.
func (tx Tx) Seize(ctx context.Context, j Job) (Job, error) {
	held, err := one(ctx, tx, jobColumns,
		"UPDATE queue SET lease = lease WHERE id = $1 AND fence = $2 AND lease = $3 RETURNING "+jobFields, j.ID,
		j.Fence, j.Lease.UnixMilli())
	return held, fenced(err)
}

// Sweep deletes the jobs that nothing refers to any more.
func (tx Tx) Sweep(ctx context.Context) error {
	ids, err := all(ctx, tx, only[string],
		"DELETE FROM queue WHERE id IN (SELECT id FROM queue WHERE state = 'taken' AND lease = 0"+
			tx.skipLocked()+") RETURNING id")
	if err != nil {
		return err
	}
	return inBatches("", ids, func(list string, args []any) error {
		return cmp.Or(tx.do(ctx, "DELETE FROM tasks WHERE id IN ($1, "+list+")", args...),
			tx.do(ctx, "DELETE FROM grants WHERE task IN ($1, "+list+")", args...))
	})
}

// Place notes where a job has begun.
func (tx Tx) Place(ctx context.Context, j Job) error {
	return tx.do(ctx, "INSERT INTO placements VALUES ($1, $2, $3, $4) ON CONFLICT (project, scope, name) DO UPDATE SET agent = $4", j.Project, j.Scope, j.Name, j.Agent)
}
