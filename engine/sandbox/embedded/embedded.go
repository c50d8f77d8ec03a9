// Package embedded is the sandbox in Ingot's own daemon, on this machine or on another.
//
// That daemon embeds BuildKit, and has calls of its own for all that LLB lacks. So this package is a thin
// buildkit.Backend that makes those calls.
//
// This package is not stable: only pipeline and job keep their exported names.
package embedded

import (
	"context"

	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/moby/buildkit/solver/pb"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/cachemount"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/solve"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/job"
)

// New returns the sandbox in a client's daemon, which must be Ingot's own.
func New(client *daemon.Client, sharing *buildkit.Sharing) sandbox.Sandbox {
	return buildkit.New(client, backend{daemon: client}, sharing)
}

// backend implements buildkit.Backend.
type backend struct {
	daemon *daemon.Client
}

// HoldVolume only returns the requested id. The daemon's lock already keeps out the jobs that must not share the
// volume; see cachemount.Request.Group.
func (backend) HoldVolume(_ context.Context, _ solve.Client, request cachemount.Request) (string, func(), error) {
	return request.ID, func() {}, nil
}

func (backend) MountVolume(_ context.Context, _ gateway.Client, _ *job.Spec, id string) (gateway.Mount, error) {
	return solve.VolumeMount(&pb.CacheOpt{ID: id}), nil
}

// TrackLayers records nothing itself, because the daemon labels each layer with its build's generation; see
// cache.Generation. The returned function asks the daemon to delete the layers of that generation.
func (b backend) TrackLayers(ctx context.Context, generation string, _ bool) (func() error, error) {
	return func() error {
		_ = b.daemon.DropLayers(context.WithoutCancel(ctx), generation)
		return nil
	}, nil
}

func (b backend) NewDriver(ctx context.Context, j *sandbox.Job, reporter sandbox.Reporter) (buildkit.Driver, error) {
	hasLimits := j.Spec.Sandbox.Memory > 0 || j.Spec.Sandbox.MilliCPU > 0
	if hasLimits && b.daemon.Status.Rootless {
		reporter.Warn("its resources are not limited, as a daemon without root has no cgroups")
	}
	network, err := openNetwork(ctx, b.daemon, j, reporter)
	if err != nil {
		return nil, err
	}
	return &driver{network: network, daemon: b.daemon}, nil
}
