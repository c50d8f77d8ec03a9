package server

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/forge"
	"github.com/ingot-ci/ingot/job"
)

// herald words the commit statuses of a run. Each is stored with the change that it tells of, for a courier to send.
type herald struct {
	*record.PlannedRun
	url string
}

func (s *Server) herald(d *record.PlannedRun) herald { return herald{d, s.URL} }

func (h herald) put(ctx context.Context, tx database.Tx, status forge.Status) error {
	if !h.Plan.ReportsStatus {
		return nil
	}
	// The event is in the name, as a push and a pull request may run different jobs of one commit.
	status.Commit = h.Run.Commit.SHA
	status.Ref = h.Plan.Ref
	status.Context = "ingot/" + h.Run.Event + status.Context
	status.Description = printable(status.Description)
	status.Link = h.url + status.Link
	// A stranger who proposes the same commit must not spoil its status, nor a side branch mend that of a protected one.
	standing := slices.Index([]cache.Scope{cache.Fork, cache.Branch, cache.Trusted}, cache.Scope(h.Run.Scope))
	if h.Run.Held {
		standing = -1
	}
	return tx.CommitStatuses().Put(ctx, h.Run.Project, h.Run.ID, standing, status)
}

func (h herald) job(ctx context.Context, tx database.Tx, name string, state forge.State, description string) error {
	return h.put(ctx, tx, forge.Status{
		Context:     "/" + name,
		State:       state,
		Description: description,
		Link:        api.JobPage(h.Run.ID, name),
	})
}

// run says nothing for one of only some jobs, which must not make the whole commit look good.
func (h herald) run(ctx context.Context, tx database.Tx, state forge.State, description string) error {
	if len(h.Plan.Jobs) > 0 {
		return nil
	}
	return h.put(ctx, tx, forge.Status{State: state, Description: description, Link: api.RunPage(h.Run.ID)})
}

// tells is false for a manual job that no one has asked for.
func (h herald) tells(node record.Node) bool {
	return h.Plan.ReportsStatus && (!node.Manual || len(h.Plan.Jobs) > 0)
}

// accepted names no job of a fork's run that is held, as a stranger has chosen those names.
func (h herald) accepted(ctx context.Context, tx database.Tx) error {
	if h.Run.Status != record.Running {
		return h.ended(ctx, tx, h.Run)
	} else if h.Run.Held {
		return h.run(ctx, tx, forge.Pending, "Waiting for a maintainer's approval")
	}
	err := h.run(ctx, tx, forge.Running, "Running")
	for _, node := range h.Plan.Graph {
		if h.tells(node) && err == nil {
			err = h.job(ctx, tx, node.Name, forge.Pending, "Waiting")
		}
	}
	return err
}

var forgeStates = map[job.Status]forge.State{
	job.Passed:   forge.Passed,
	job.Failed:   forge.Failed,
	job.Skipped:  forge.Skipped,
	job.Canceled: forge.Canceled,
	job.Lost:     forge.Broken,
}

func took(d time.Duration) time.Duration { return max(d.Round(time.Second), time.Second) }

// jobEnded takes blocked for a job that a failure has kept from running, which must not let a merge through.
func (h herald) jobEnded(ctx context.Context, tx database.Tx, node record.Node, end record.JobEnd, blocked bool) error {
	outcome := end.Outcome
	state := forgeStates[outcome.Status]
	description := fmt.Sprint("Passed in ", took(outcome.Duration))
	switch {
	case !h.tells(node):
		return nil
	case outcome.Allowed:
		state = forge.Passed
		description = "Failed, which is allowed"
	case outcome.Cached:
		description = "Passed, from the cache"
	case outcome.Failure != nil:
		description = "Failed: " + outcome.Failure.Message
	case blocked || end.Overtaken:
		state = forge.Canceled
		description = "Not run: " + append(outcome.Why, "the run has stopped")[0]
	case outcome.Status == job.Skipped:
		description = "Skipped: " + append(outcome.Why, "it is not needed")[0]
	case outcome.Status != job.Passed:
		description = cmp.Or(end.Error,
			map[job.Status]string{job.Canceled: "Cancelled", job.Failed: "Failed"}[outcome.Status], "Lost")
	}
	return h.job(ctx, tx, node.Name, state, description)
}

func (h herald) ended(ctx context.Context, tx database.Tx, run record.Run) error {
	state := forgeStates[run.Status]
	description := run.Error
	if run.Mistake {
		state = forge.Failed
	}
	if description == "" {
		description = fmt.Sprint(map[job.Status]string{
			job.Passed:   "Passed in ",
			job.Failed:   "Failed after ",
			job.Canceled: "Cancelled after ",
		}[run.Status], took(run.Finished.Sub(run.Started)))
	}
	return h.run(ctx, tx, state, description)
}
