package server

import (
	"context"
	"maps"
	"slices"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
)

// roles holds a bearer's role by project. That of "" is in all.
type roles map[string]api.Role

var ranks = []api.Role{api.Reader, api.Member, api.Admin}

func higher(a, b api.Role) api.Role {
	if a == "" || slices.Index(ranks, b) > slices.Index(ranks, a) {
		return b
	}
	return a
}

// in is empty for a project that the bearer may not see.
func (r roles) in(project string) api.Role { return higher(r[project], r[""]) }

// mayAsk reports whether the route is open to the bearer in any project.
func (b *bearer) mayAsk() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(b.roles)),
		func(role api.Role) bool { return slices.Contains(b.route.Roles, role) })
}

// checkRole fails unless the route is open to the bearer in a project.
func (b *bearer) checkRole(project string) error {
	switch role := b.roles.in(project); {
	case role == "":
		return refuse(connect.CodePermissionDenied, "the token is not for the project %.200q", project)
	case !slices.Contains(b.route.Roles, role):
		return refuse(connect.CodePermissionDenied, "the role %s may not do this", role)
	}
	return nil
}

// visible returns the projects that a bearer may read, or nil for all.
func (b *bearer) visible() []string {
	if b.roles[""] != "" {
		return nil
	}
	return append([]string{}, slices.Sorted(maps.Keys(b.roles))...)
}

// project returns the one that a request is about.
func (b *bearer) project(named string) (string, error) {
	switch own := b.visible(); {
	case named == "" && len(own) == 1:
		named = own[0]
	case named == "":
		return "", invalid("the token is for all projects, so name one, as with --project")
	case b.roles[named] == "" && own == nil && (named != api.ReleaseProject || b.role != api.Admin):
		if err := checkName("a project", named); err != nil {
			return "", err
		}
	}
	return named, b.checkRole(named)
}

func (s *Server) view(ctx context.Context, b *bearer, _ api.None) (api.Viewer, error) {
	viewer := api.Viewer{Name: b.name(), Everywhere: b.roles[""], Projects: []api.Membership{}}
	projects, err := s.db.Projects().List(ctx)
	if err != nil {
		return viewer, err
	}
	connected, err := s.db.Repositories().List(ctx)
	repositories := map[string]record.Repository{}
	for _, r := range connected {
		repositories[r.Project] = r
	}
	for _, p := range projects {
		if role, r := b.roles.in(p.Name), repositories[p.Name]; role != "" {
			viewer.Projects = append(viewer.Projects, api.Membership{
				Project:    p.Name,
				Role:       role,
				Repository: r.URL,
				Trouble:    r.Trouble,
			})
		}
	}
	return viewer, err
}

// poolsOf returns the pools that serve a bearer's projects, and names no other project.
func (s *Server) poolsOf(ctx context.Context, b *bearer) (seen []api.Pool, err error) {
	pools, err := s.db.Pools().List(ctx)
	for _, pool := range pools {
		forAll := len(pool.Projects) == 0
		pool.Projects = slices.DeleteFunc(pool.Projects, func(project string) bool { return b.roles.in(project) == "" })
		if forAll || len(pool.Projects) > 0 {
			seen = append(seen, convert.ToAPIPool(pool))
		}
	}
	return seen, err
}

func (s *Server) listPools(ctx context.Context, b *bearer, _ api.None) (api.List[api.Pool], error) {
	return listOf(s.poolsOf(ctx, b))
}

func (s *Server) listAgents(ctx context.Context, b *bearer, _ api.None) (list api.List[api.AgentState], err error) {
	pools, err := s.poolsOf(ctx, b)
	if err != nil {
		return list, err
	}
	fleet, err := s.count(ctx)
	return listOf(slices.DeleteFunc(fleet.agents, func(agent api.AgentState) bool {
		return !slices.ContainsFunc(pools, func(pool api.Pool) bool { return pool.Name == agent.Pool })
	}), err)
}
