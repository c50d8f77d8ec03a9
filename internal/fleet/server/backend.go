package server

import (
	"context"
	"math"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/cache/why"
	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/engine/hosts"
	"github.com/ingot-ci/ingot/engine/jobspec"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// backend returns the engine's Backend for the coordinator's run, whose bound jobs are given.
func (c *coordinator) backend(jobs []*pipeline.Job) engine.Backend {
	return engine.Backend{
		Results:    fleetResults{c},
		Executor:   fleetExecutor{c},
		Gate:       c,
		Groups:     fleetGroups{coordinator: c, jobs: jobs},
		Secrets:    fleetSecrets{c},
		Registry:   fleetRegistry{c},
		Session:    engine.SingleRun{},
		Executions: c.notebook,
		// The agents' slots limit how many jobs run at a time.
		Parallel:  math.MaxInt,
		Downloads: c.Config.Downloads,
	}
}

// fleetResults is the engine.Results in the server's database.
type fleetResults struct{ *coordinator }

// StandIn returns the outcome that an earlier coordinator of the run has recorded for a job. The engine decides anew
// about a job that was skipped.
func (c fleetResults) StandIn(name string) (engine.StandIn, bool) {
	end, found := c.earlier[name]
	return engine.NewStandIn(end.Outcome), found && end.Outcome.Status != job.Skipped
}

// Reuse emits no logs, as whoever follows the run replays them from the result.
func (fleetResults) Reuse(_ context.Context, _ *job.Spec, result *job.Result, _ func(job.Event)) (job.Outcome, error) {
	return job.Outcome{Status: job.Passed, Cached: true, Result: *result}, nil
}

func (c fleetResults) Record(description *why.Description) func(*job.Outcome) {
	return c.notebook.Begin(c.Run.ID, description)
}

// fleetExecutor is the engine.Executor that hands jobs to agents through the queue.
type fleetExecutor struct{ *coordinator }

// Check accepts any need, as a job waits in the queue until a fitting agent comes.
func (fleetExecutor) Check([]hosts.Need) error { return nil }

// Refusal refuses nothing, as an agent may have opted in to host jobs.
func (fleetExecutor) Refusal(*pipeline.Job) *job.Failure { return nil }

// Fetch does nothing. Execute stores a job's inputs when it enqueues the job, which an earlier coordinator may have done.
func (fleetExecutor) Fetch(context.Context, *engine.Task) error { return nil }

// fleetSecrets is the jobspec.Secrets of a run on the server.
type fleetSecrets struct{ *coordinator }

func (c fleetSecrets) Has(environment, name string) bool {
	_, found := c.secretsOf(environment)[name]
	return found
}

func (c fleetSecrets) Missing(name string) *job.Failure {
	if c.namespace().Scope == cache.Fork {
		return jobspec.DeniedToFork("the secret " + name)
	}
	return &job.Failure{
		Message: "the run does not have the secret " + name,
		Fix: "an admin sets it with `ingot admin secret set`; " +
			"one with --trusted-only needs a protected branch or tag",
	}
}

// fleetRegistry is the engine.Registry that uses the server's credentials, within the project's rights.
type fleetRegistry struct{ *coordinator }

// fleetGroups is the engine.Groups in the server's database.
type fleetGroups struct {
	*coordinator
	jobs []*pipeline.Job
}

// Join takes nothing. A job that executes gets its group from the queue, together with its agent.
func (c fleetGroups) Join(
	_ context.Context,
	_, group string,
	waiting func(holder string),
) (engine.Membership, string, error) {
	return groupMembership{coordinator: c.coordinator, group: group, waiting: waiting}, "", nil
}

// NotePass does nothing, as HasPassed reads the outcomes that coordinators record in any case.
func (fleetGroups) NotePass(string) {}

// groupMembership is the engine.Membership of a job on the server. It takes the job's group for the two effects that
// involve no agent: reusing a result, and moving an image's tags.
type groupMembership struct {
	*coordinator
	group   string
	waiting func(holder string)
}

func (m groupMembership) BeforeReuse() (newer string, err error) { return m.takeTurn(m.group) }

func (m groupMembership) BeforeTagging(ctx context.Context, upload func() error) (func(), string, error) {
	if err := upload(); err != nil {
		return nil, "", err
	}
	return m.holdGroup(ctx, m.group, func() { m.waiting("") })
}

func (groupMembership) Leave() {}
