package server

import (
	"context"

	"github.com/ingot-ci/ingot/internal/api"
)

func (s *Server) viewRoutes(r router) {
	answer(r, api.ListRuns, s.listRuns)
}

func (s *Server) listRuns(ctx context.Context, b *bearer, filter api.RunFilter) (list api.RunList, err error) {
	if b.own() != "" || filter.Project != "" {
		if filter.Project, err = b.project(filter.Project); err != nil {
			return list, err
		}
	}
	list.Items, err = s.db.Runs(ctx, filter.Project)
	return list, err
}
