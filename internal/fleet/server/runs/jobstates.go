package runs

import (
	"cmp"
	"context"
	"slices"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/auth"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
	"github.com/ingot-ci/ingot/job"
)

// Jobs returns the state of each job of a run, or of the job that is named. It waits for a change from the version
// that the caller has seen.
func (s *Service) Jobs(ctx context.Context, caller *auth.Caller, request api.WatchRequest) (api.RunState, error) {
	// The graph does not change, and so is read once.
	var graph []record.Node
	state, version, err := Watch(ctx, s.db, request, func() (api.RunState, error) {
		// The run is read first. No job changes after its end, so the jobs of a run that has ended are final.
		run, err := Find(ctx, s.db, caller, request.Run)
		if err != nil {
			return api.RunState{}, err
		}
		if graph == nil {
			graph, err = nodesOf(ctx, s.db, request.JobRef)
			if err != nil {
				return api.RunState{}, err
			}
		}
		jobs, err := s.jobStates(ctx, caller, run, graph, request.Job)
		return api.RunState{Run: convert.ToAPIRun(run), Jobs: jobs, Trouble: s.troubleOf(run)}, err
	})
	state.Version = version
	return state, err
}

// jobStates returns the state of each job in a graph. onlyJob names the graph's one job, or is empty for a whole run.
func (s *Service) jobStates(
	ctx context.Context, caller *auth.Caller, run record.Run, graph []record.Node, onlyJob string,
) ([]api.JobState, error) {
	deployments, err := s.deployments.OfRun(ctx, caller, run.ID)
	if err != nil {
		return nil, err
	}
	deploymentOf := map[string]*api.Deployment{}
	for i := range deployments {
		deploymentOf[deployments[i].Job] = &deployments[i]
	}
	progressOf, err := s.db.Jobs().Progress(ctx, run.ID, onlyJob)
	if err != nil {
		return nil, err
	}
	// A run that was lost may have no end for the jobs that were under way.
	var startedInLostRun []string
	if run.Status == job.Lost {
		startedInLostRun, err = s.db.Events().StartedJobs(ctx, run.ID)
		if err != nil {
			return nil, err
		}
	}

	states := make([]api.JobState, len(graph))
	for i, node := range graph {
		progress := progressOf[node.Name]
		state := &states[i]
		state.Node = convert.ToAPINode(node)
		state.Deployment = deploymentOf[node.Name]
		if progress.End == nil && slices.Contains(startedInLostRun, node.Name) {
			state.Status = job.Lost
			state.Error = run.Error
			state.Outcome = &job.Outcome{Name: node.Name, Status: job.Lost}
			continue
		}
		if err := s.describeProgress(ctx, state, run, progress); err != nil {
			return nil, err
		}
	}
	return states, nil
}

// describeProgress completes a state that has its node and its deployment.
func (s *Service) describeProgress(
	ctx context.Context, state *api.JobState, run record.Run, progress record.JobProgress,
) error {
	state.Queued = progress.Queued
	state.Began = progress.Claimed
	state.Ended = progress.Ended
	state.Agent = progress.Agent

	switch {
	case progress.End != nil:
		state.Status = progress.End.Outcome.Status
		state.Outcome = &progress.End.Outcome
		state.Error = progress.End.Error
	case run.Status != record.Running:
		state.Status = job.Skipped
		state.Outcome = &job.Outcome{Name: state.Name, Status: job.Skipped}
	case run.Held:
		state.Status = api.Waiting
		state.Why = "waiting for a member to approve the run"
	case progress.InQueue != nil && progress.Claimed.IsZero():
		snapshot, err := s.fleet.RecentSnapshot(ctx)
		if err != nil {
			return err
		}
		state.Status = api.Waiting
		state.Why = cmp.Or(snapshot.WhyWaiting(*progress.InQueue), "waiting for an agent to take it")
	case progress.InQueue != nil:
		state.Status = api.Running
	case state.Deployment != nil && state.Deployment.Status == api.Waiting:
		state.Status = api.Waiting
		state.Why = state.Deployment.Why
		state.Queued = state.Deployment.Asked
	default:
		state.Status = api.Pending
	}
	return nil
}
