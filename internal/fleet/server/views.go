package server

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"connectrpc.com/connect"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
	"github.com/ingot-ci/ingot/job"
)

// projectsShown is nil for all.
func projectsShown(b *bearer, named string) ([]string, error) {
	if named == "" {
		return b.visible(), nil
	}
	project, err := b.project(named)
	return []string{project}, err
}

func (s *Server) listRuns(ctx context.Context, b *bearer, filter api.RunFilter) (list api.RunList, err error) {
	const most = 100
	projects, err := projectsShown(b, filter.Project)
	switch {
	case err != nil:
		return list, err
	case filter.Before != "" && !history.IsID(filter.Before):
		return list, invalid("%.100q is not the ID of a run", filter.Before)
	case filter.Limit < 0:
		return list, invalid("the limit is a number from 1 to %d", most)
	}
	filter.Limit = min(cmp.Or(filter.Limit, most), most)
	runs, err := s.db.Runs().List(ctx, projects, convert.ToRecordRunFilter(filter))
	return convert.ToAPIRunList(runs), err
}

func (s *Server) getStatistics(ctx context.Context, b *bearer, ref api.ProjectRef) (api.Statistics, error) {
	projects, err := projectsShown(b, ref.Project)
	if err != nil {
		return api.Statistics{}, err
	}
	statistics, err := s.db.Statistics().Get(ctx, projects)
	return convert.ToAPIStatistics(statistics), err
}

// watch looks at something of a run until its version is not the one that was seen, or for api.Wait.
func watch[T any](
	ctx context.Context,
	s *Server,
	w api.WatchRequest,
	look func() (T, error),
) (state T, version string, err error) {
	changed, stop := s.db.Subscribe(database.EventsTopic(w.Run))
	defer stop()
	for deadline := time.Now().Add(api.Wait); ; {
		began := time.Now()
		state, err = look()
		if err != nil {
			return state, "", err
		}
		data, err := json.Marshal(state)
		version = digest.FromBytes(data).Encoded()[:16]
		if err != nil || version != w.Seen || time.Now().After(deadline) {
			return state, version, err
		}
		// Each line that any job prints is a change, and those who watch must not crowd out those who work.
		time.Sleep(min(max(api.FollowPause, 10*time.Since(began)), time.Second))
		select {
		case <-ctx.Done():
			return state, "", ctx.Err()
		case <-changed:
		case <-time.After(time.Second):
		}
	}
}

func noSuchJob(ref api.JobRef) error {
	return refuse(connect.CodeNotFound, "run %s has no job %.200q", ref.Run, ref.Job)
}

// nodesOf returns the jobs of a run, or only the one that is named.
func (s *Server) nodesOf(ctx context.Context, ref api.JobRef) ([]record.Node, error) {
	dossier, err := s.db.Runs().WithPlan(ctx, ref.Run)
	if err != nil || ref.Job == "" {
		return dossier.Plan.Graph, err
	}
	i := slices.IndexFunc(dossier.Plan.Graph, func(node record.Node) bool { return node.Name == ref.Job })
	if i < 0 {
		return nil, noSuchJob(ref)
	}
	return dossier.Plan.Graph[i : i+1], nil
}

// courseFor returns a job's run, and its course, which is empty until it has had its turn.
func (s *Server) courseFor(
	ctx context.Context,
	b *bearer,
	ref api.JobRef,
) (run record.Run, course record.JobProgress, err error) {
	run, err = s.runFor(ctx, b, ref.Run)
	if err != nil {
		return run, course, err
	} else if ref.Job == "" || checkText("", ref.Job) != nil {
		return run, course, noSuchJob(ref)
	}
	courses, err := s.db.Jobs().Progress(ctx, run.ID, ref.Job)
	if err == nil && len(courses) == 0 {
		_, err = s.nodesOf(ctx, ref)
	}
	return run, courses[ref.Job], err
}

func (s *Server) getJobs(ctx context.Context, b *bearer, w api.WatchRequest) (api.RunState, error) {
	var graph []record.Node
	state, version, err := watch(ctx, s, w, func() (state api.RunState, err error) {
		// Read first, as no job changes after its run's end.
		run, err := s.runFor(ctx, b, w.Run)
		state.Run = convert.ToAPIRun(run)
		if err == nil && graph == nil {
			graph, err = s.nodesOf(ctx, w.JobRef)
		}
		if err == nil {
			state.Trouble = s.troubleFor(run)
			state.Jobs, err = s.statesOf(ctx, b, run, graph, w.Job)
		}
		return state, err
	})
	state.Version = version
	return state, err
}

func (s *Server) statesOf(
	ctx context.Context,
	b *bearer,
	run record.Run,
	graph []record.Node,
	only string,
) ([]api.JobState, error) {
	list, err := s.deploymentsOf(ctx, b, run.ID)
	if err != nil {
		return nil, err
	}
	deployments := map[string]*api.Deployment{}
	for i := range list {
		deployments[list[i].Job] = &list[i]
	}
	courses, err := s.db.Jobs().Progress(ctx, run.ID, only)
	var started []string
	if err == nil && run.Status == job.Lost {
		started, err = s.db.Events().StartedJobs(ctx, run.ID)
	}
	if err != nil {
		return nil, err
	}
	states := make([]api.JobState, len(graph))
	for i, node := range convert.Each(graph, convert.ToAPINode) {
		c := courses[node.Name]
		state := api.JobState{
			Node:       node,
			Status:     api.Pending,
			Queued:     c.Queued,
			Began:      c.Claimed,
			Ended:      c.Ended,
			Agent:      c.Agent,
			Deployment: deployments[node.Name],
		}
		switch {
		case c.End != nil:
			state.Status = c.End.Outcome.Status
			state.Outcome = &c.End.Outcome
			state.Error = c.End.Error
		case slices.Contains(started, node.Name):
			state = api.JobState{Node: node, Status: job.Lost, Error: run.Error, Deployment: state.Deployment}
			state.Outcome = &job.Outcome{Name: node.Name, Status: job.Lost}
		case run.Status != record.Running:
			state.Status, state.Outcome = job.Skipped, &job.Outcome{Name: node.Name, Status: job.Skipped}
		case run.Held:
			state.Status = record.Waiting
			state.Why = "waiting for a member to approve the run"
		case c.InQueue != nil && c.Claimed.IsZero():
			fleet, err := s.takeCensus(ctx)
			if err != nil {
				return nil, err
			}
			state.Status = record.Waiting
			state.Why = cmp.Or(fleet.whyWaiting(*c.InQueue), "waiting for an agent to take it")
		case c.InQueue != nil:
			state.Status = record.Running
		case state.Deployment != nil && state.Deployment.Status == record.Waiting:
			state.Status = record.Waiting
			state.Why = state.Deployment.Why
			state.Queued = state.Deployment.Asked
		}
		states[i] = state
	}
	return states, nil
}
