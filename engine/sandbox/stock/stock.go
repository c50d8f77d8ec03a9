// Package stock is the sandbox in a stock buildkitd, which has none of the calls of Ingot's own daemon.
//
// It is a buildkit.Backend that does their work with what any BuildKit offers, together with the prologue that
// translate puts before each script:
//
//   - A secret that is named after an execution is the permission to run it, as BuildKit asks for a step's secrets
//     only when it executes the step (driver.go).
//   - A step writes its output, exit code and exports into a named pipe, which a second container reads. BuildKit
//     would clip a log (reader.go, stream.go).
//   - A container that holds a private volume stands for the lock on a cache mount (volumes.go).
//   - The tables of a container's network namespace show whether it has connected to the outside (network.go).
//
// This package is not stable: only pipeline and job keep their exported names.
package stock

import (
	"context"
	"crypto/rand"
	"net/netip"

	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/moby/buildkit/solver/pb"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/cachemount"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/solve"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate"
)

// New returns the sandbox in a client's daemon, which must be a stock one. The volumes are those of the run.
func New(client *daemon.Client, sharing *buildkit.Sharing, volumes *Volumes) sandbox.Sandbox {
	return buildkit.New(client, backend{daemon: client, volumes: volumes}, sharing)
}

// backend implements buildkit.Backend.
type backend struct {
	daemon  *daemon.Client
	volumes *Volumes
}

func (b backend) HoldVolume(
	ctx context.Context,
	client solve.Client,
	request cachemount.Request,
) (id string, release func(), err error) {
	// A job that only builds mounts no volume, and has no image in which to hold one.
	if !buildkit.HasScript(client.Job.Spec) {
		return request.ID, func() {}, nil
	}
	var held heldVolume
	if request.Locked {
		held, err = holdVolume(ctx, client, request.ID, pb.CacheSharingOpt_LOCKED)
	} else {
		held, err = b.volumes.borrow(ctx, client, request)
	}
	return held.id, held.release, err
}

func (backend) MountVolume(ctx context.Context, gw gateway.Client, spec *job.Spec, id string) (gateway.Mount, error) {
	return mountVolume(ctx, gw, spec, id)
}

// mountVolume returns the mount of a cache mount's volume. BuildKit finds a volume by its id and by the filesystem that
// it starts from, so the mount must name the same filesystem as a step's does.
func mountVolume(ctx context.Context, gw gateway.Client, spec *job.Spec, id string) (gateway.Mount, error) {
	initial, err := solve.Chain(ctx, gw, translate.EmptyVolume(spec))
	if err != nil {
		return gateway.Mount{}, err
	}
	mount := solve.VolumeMount(&pb.CacheOpt{ID: id})
	mount.Ref = initial
	return mount, nil
}

// TrackLayers compares the daemon's snapshots before and after the build. That is slow and may hit the layers of
// another build, so layers without a secret are left to BuildKit's own eviction.
func (b backend) TrackLayers(ctx context.Context, _ string, mayHoldSecret bool) (func() error, error) {
	if !mayHoldSecret {
		return func() error { return nil }, nil
	}
	remove, err := b.daemon.TrackLayers(ctx)
	if err != nil {
		return nil, err
	}
	return func() error { return remove(context.WithoutCancel(ctx)) }, nil
}

func (b backend) NewDriver(ctx context.Context, j *sandbox.Job, _ sandbox.Reporter) (buildkit.Driver, error) {
	addresses := map[string]netip.Addr{}
	return &driver{
		network:  &network{life: ctx, job: j, addresses: addresses, watchers: map[*buildkit.Service]*routerWatcher{}},
		life:     ctx,
		job:      j,
		daemon:   b.daemon,
		volumes:  b.volumes,
		lowering: translate.Stock{Pipe: "ingot-pipe-" + rand.Text(), Services: addresses},
	}, nil
}
