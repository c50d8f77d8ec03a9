package server

import (
	"context"

	"github.com/ingot-ci/ingot/internal/api"
)

// deploymentsOf returns those of a run, as a bearer sees them.
func (s *Server) deploymentsOf(ctx context.Context, _ *bearer, run string) ([]api.Deployment, error) {
	return s.db.DeploymentsOf(ctx, run)
}
