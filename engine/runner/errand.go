package runner

import (
	"context"
	"fmt"
	"io"

	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/moby/buildkit/solver/pb"

	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate"
)

// errand is a script of Ingot's own. It runs as root in the job's first image, with no network.
type errand struct {
	script string
	volume gateway.Mount
	stdin  io.ReadCloser
	stdout io.Writer
}

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }

// startErrand returns a way to wait for the errand, and one to end it.
func startErrand(
	ctx context.Context,
	client gateway.Client,
	spec *job.Spec,
	task errand,
) (wait func() error, stop func(), err error) {
	root, err := solveChain(ctx, client, translate.Start(spec))
	if err != nil {
		return nil, nil, err
	}
	container, err := client.NewContainer(ctx, gateway.NewContainerRequest{
		Mounts:  []gateway.Mount{{Dest: "/", MountType: pb.MountType_BIND, Ref: root}, task.volume},
		NetMode: pb.NetMode_NONE,
	})
	if err != nil {
		return nil, nil, err
	}
	stop = func() { _ = container.Release(ctx) }
	var complaint checkOutput
	process, err := container.Start(ctx, gateway.StartRequest{
		Args:   []string{"/bin/sh", "-ec", task.script},
		Env:    []string{"PATH=/usr/local/bin:/usr/bin:/bin"},
		Cwd:    task.volume.Dest,
		Stdin:  task.stdin,
		Stdout: nopCloser{task.stdout},
		Stderr: &complaint,
	})
	if err != nil {
		stop()
		return nil, nil, err
	}
	return func() error {
		err := process.Wait()
		if said := complaint.firstLine(); err != nil && said != "" {
			return fmt.Errorf("%s: %w", said, err)
		}
		return err
	}, stop, nil
}
