// Package selector picks the sandbox for a job.
package selector

import (
	"context"

	"github.com/ingot-ci/ingot/cache/shared"
	"github.com/ingot-ci/ingot/engine/runner"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/job"
)

// Selector makes the sandboxes of one run, and holds what they share.
type Selector struct {
	uploads *shared.Uploads
	lanes   *runner.Lanes
}

// New returns the Selector of a run that ends with the context.
func New(ctx context.Context, uploads *shared.Uploads) *Selector {
	return &Selector{uploads: uploads, lanes: runner.NewLanes(ctx)}
}

// Select returns the sandbox for a job.
func (s *Selector) Select(_ *job.Spec, client *daemon.Client, folder string) runner.Sandbox {
	return runner.Sandbox{Daemon: client, Folder: folder, Uploads: s.uploads, Lanes: s.lanes}
}

// Release frees what the run's sandboxes still hold.
func (s *Selector) Release() { s.lanes.Release() }
