// Package steps runs the daemon's containers. It wraps BuildKit's executor, and adds what LLB cannot express: that a
// step runs only once and only for the client that asked for it, the step's output and exports, its job's network, and
// the preparation and clean-up of its cache mounts.
package steps

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os/exec"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/moby/buildkit/executor"
	resources "github.com/moby/buildkit/executor/resources/types"
	gateway "github.com/moby/buildkit/frontend/gateway/pb"
	"github.com/moby/buildkit/identity"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/daemon/buildkiterr"
	"github.com/ingot-ci/ingot/internal/daemon/serve/cachemount"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// Executor is the executor of the daemon's BuildKit worker.
//
// It runs a step only for the client that watches the step's execution, and at most once. The step's output goes
// straight to that client, since BuildKit would clip it, or else hold all of it in memory. To BuildKit, every step
// that exits is a success, so that BuildKit keeps the filesystem of a failed step too.
type Executor struct {
	Watchers    *Watchers
	Networks    *Networks
	Disposables *Disposables
	CacheMounts *cachemount.Manager

	inner    executor.Executor
	runcPath string
	files    daemon.Files
	running  atomic.Int32
}

// NewExecutor wraps BuildKit's executor, which runs containers with the runc at runcPath.
func NewExecutor(inner executor.Executor, runcPath string, files daemon.Files, settings daemon.Settings) *Executor {
	return &Executor{
		Watchers:    newWatchers(),
		Networks:    newNetworks(settings),
		Disposables: newDisposables(),
		CacheMounts: cachemount.NewManager(files),
		inner:       inner,
		runcPath:    runcPath,
		files:       files,
	}
}

// container holds the arguments with which BuildKit asks to run a process.
type container struct {
	id      string
	root    executor.Mount
	mounts  []executor.Mount
	process executor.ProcessInfo
	started chan<- struct{}
}

// Run implements executor.Executor.
func (e *Executor) Run(
	ctx context.Context,
	id string,
	root executor.Mount,
	mounts []executor.Mount,
	process executor.ProcessInfo,
	started chan<- struct{},
) (resources.Recorder, error) {
	e.running.Add(1)
	defer e.running.Add(-1)
	ctr := &container{
		id:      cmp.Or(id, identity.NewID()),
		root:    root,
		mounts:  slices.Clone(mounts),
		process: process,
		started: started,
	}
	call, isStep := stepcall.Parse(process.Meta.Args)
	if !isStep {
		// The process is a service, a helper, or a RUN of an image build.
		e.Disposables.layers.record(&process.Meta)
		defer e.Disposables.layers.record(&process.Meta)
		return e.runContainer(ctx, ctr)
	}

	client := e.Watchers.take(call.Execution)
	if client == nil {
		return nil, buildkiterr.ErrNotAllowed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopWatching := context.AfterFunc(client.connected, cancel)
	defer stopWatching()

	recorder, exit, err := e.runStep(ctx, ctr, client)
	if err != nil {
		return nil, err
	}
	if exit.Code != 0 {
		e.Disposables.Abandon(call.Execution)
	}
	return recorder, client.send(daemon.StepReport{Exit: exit})
}

// runStep prepares a step's container, runs it, and cleans up after it.
func (e *Executor) runStep(
	ctx context.Context, ctr *container, client *watcher,
) (resources.Recorder, *daemon.Exit, error) {
	client.connectTo(&ctr.process)

	exports, err := mountExports(ctr)
	if err != nil {
		return nil, nil, err
	}
	defer exports.remove()
	stopRelay, err := exports.relayCancel(client)
	if err != nil {
		return nil, nil, err
	}
	defer stopRelay()
	if len(client.request.Caches) > 0 {
		if err := exports.create(cachemount.LeftoversFile); err != nil {
			return nil, nil, err
		}
	}
	caches, err := openCaches(ctx, e.CacheMounts, ctr, client)
	if err != nil {
		return nil, nil, err
	}

	recorder, exit, err := e.runToExit(ctx, ctr, client, exports)
	caches.close(ctx, exit, exports.read(cachemount.LeftoversFile))
	return recorder, exit, err
}

// runToExit runs a step's container. It returns an error, and no Exit, if the process was killed or could not start.
func (e *Executor) runToExit(
	ctx context.Context, ctr *container, client *watcher, exports exportsFolder,
) (resources.Recorder, *daemon.Exit, error) {
	if err := client.send(daemon.StepReport{Started: true}); err != nil {
		return nil, nil, err
	}
	recorder, err := e.runContainer(ctx, ctr)
	if ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}
	exit := &daemon.Exit{Env: exports.read(envFile), Outputs: exports.read(outputFile)}
	if err == nil {
		return recorder, exit, nil
	}

	failure, isExitError := errors.AsType[*gateway.ExitError](err)
	if !isExitError {
		return nil, nil, err
	}
	exit.OutOfMemory = errors.Is(failure.Err, syscall.ENOMEM)
	if failure.Err != nil && !exit.OutOfMemory {
		// It is runc that has failed, and not the step.
		return nil, nil, err
	}
	exit.Code = int(failure.ExitCode)
	exit.DiskFull = e.files.DiskFull()
	return recorder, exit, nil
}

// runContainer runs any container in its job's network, and returns only once the container is gone.
func (e *Executor) runContainer(ctx context.Context, ctr *container) (resources.Recorder, error) {
	// BuildKit gets a context that does not end. It would try only once to kill the container, and would leave the
	// container running if runc was still creating it at that moment.
	networkCtx, leaveNetwork, err := e.Networks.join(context.WithoutCancel(ctx), &ctr.process.Meta)
	if err != nil {
		return nil, err
	}
	defer leaveNetwork()
	memory := watchMemory(e.files, ctr)
	defer memory.close()

	alive, markEnded := context.WithCancel(context.WithoutCancel(ctx))
	defer markEnded()
	stopWatching := context.AfterFunc(ctx, func() { e.killUntilEnded(alive, ctr.id) })
	defer stopWatching()

	recorder, err := e.inner.Run(networkCtx, ctr.id, ctr.root, ctr.mounts, ctr.process, ctr.started)
	if err != nil && ctx.Err() != nil {
		// Report the kill as a cancellation. If another run shares this process, BuildKit then runs it again for that
		// run, whereas an ordinary error would fail that run too.
		return nil, context.Cause(ctx)
	}
	failure, isExitError := errors.AsType[*gateway.ExitError](err)
	if isExitError && failure.Err == nil && memory.ranOut() {
		failure.Err = syscall.ENOMEM
	}
	return recorder, err
}

// killUntilEnded sends KILL to a container repeatedly until alive ends, as a kill has no effect while runc is still
// creating the container.
func (e *Executor) killUntilEnded(alive context.Context, id string) {
	const pause = 20 * time.Millisecond
	for alive.Err() == nil {
		_ = exec.CommandContext(alive, e.runcPath, "kill", id, "KILL").Run()
		time.Sleep(pause)
	}
}

// Exec implements executor.Executor. It runs a readiness check as stepcall.CheckVariable describes.
func (e *Executor) Exec(ctx context.Context, id string, process executor.ProcessInfo) error {
	if !slices.Contains(process.Meta.Env, stepcall.CheckVariable) {
		return e.inner.Exec(ctx, id, process)
	}
	failureStream := process.Stderr
	process.Stderr = process.Stdout
	if err := e.inner.Exec(ctx, id, process); err != nil {
		_, _ = io.WriteString(failureStream, err.Error())
	}
	return nil
}

// Running returns the number of containers that are running.
func (e *Executor) Running() int {
	return int(e.running.Load())
}

// AwaitIdle returns when no container is running, or after the timeout.
func (e *Executor) AwaitIdle(timeout time.Duration) {
	const pause = 5 * time.Millisecond
	deadline := time.Now().Add(timeout)
	for e.Running() > 0 && time.Now().Before(deadline) {
		time.Sleep(pause)
	}
}
