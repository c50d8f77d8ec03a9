package database

import (
	"context"

	"github.com/ingot-ci/ingot/internal/api"
)

// DeploymentsOf returns those of a run.
func (tx Tx) DeploymentsOf(ctx context.Context, run string) ([]api.Deployment, error) {
	return all(ctx, tx, asJSON[api.Deployment], "SELECT data FROM deployments WHERE run = $1 ORDER BY id", run)
}
