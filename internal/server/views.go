package server

import (
	"context"

	"github.com/ingot-ci/ingot/internal/api"
)

func (s *Server) viewRoutes(r router) {
	answer(r, api.ListRuns, s.listRuns)
}

func (s *Server) listRuns(ctx context.Context, b *bearer, filter api.RunFilter) (list api.List[api.ListedRun], err error) {
	if b.own() != "" || filter.Project != "" {
		if filter.Project, err = b.project(filter.Project); err != nil {
			return list, err
		}
	}
	runs, err := s.db.Runs(ctx, filter.Project)
	for _, run := range runs {
		list.Items = append(list.Items, api.ListedRun{Run: run, Approval: run.Held})
	}
	return listOf(list.Items, err)
}
