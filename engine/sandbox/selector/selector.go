// Package selector picks the sandbox for a job. It is the only package that imports all three sandboxes. Other packages
// still test whether a job is a host job, or a daemon is a stock one, where that affects their own decisions.
//
// This package is not stable: only pipeline and job keep their exported names.
package selector

import (
	"context"

	"github.com/ingot-ci/ingot/cache/shared"
	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit"
	"github.com/ingot-ci/ingot/engine/sandbox/embedded"
	"github.com/ingot-ci/ingot/engine/sandbox/host"
	"github.com/ingot-ci/ingot/engine/sandbox/stock"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/job"
)

// Selector makes the sandboxes of one run, and holds what they share. It is safe for concurrent use.
type Selector struct {
	sharing      *buildkit.Sharing
	stockVolumes *stock.Volumes
}

// New returns the Selector of a run that is cancelled by the context. Its sandboxes send steps and cache mounts to the
// shared cache through uploads. The caller must call Release.
func New(ctx context.Context, uploads *shared.Uploads) *Selector {
	return &Selector{sharing: buildkit.NewSharing(uploads), stockVolumes: stock.NewVolumes(ctx)}
}

// Select returns the sandbox for a job. A job with `image: host` runs in a new folder inside the given one, and needs
// no client. Any other job runs in the client's daemon, and needs no folder.
func (s *Selector) Select(spec *job.Spec, client *daemon.Client, folder string) sandbox.Sandbox {
	switch {
	case spec.Sandbox.Host:
		return host.New(folder)
	case client.Stock:
		return stock.New(client, s.sharing, s.stockVolumes)
	default:
		return embedded.New(client, s.sharing)
	}
}

// Release frees what the run's sandboxes still hold. Call it when all jobs and uploads have ended.
func (s *Selector) Release() { s.stockVolumes.Release() }
