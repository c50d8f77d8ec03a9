package serve

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/moby/buildkit/executor"
	resources "github.com/moby/buildkit/executor/resources/types"
	gateway "github.com/moby/buildkit/frontend/gateway/pb"
	"github.com/moby/buildkit/identity"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// stepExecutor wraps BuildKit's executor. It runs a step only for the client
// that watches it, and at most once. The step's output goes straight to that
// client, since BuildKit would clip it, or else hold all of it in memory.
type stepExecutor struct {
	executor.Executor
	runc     string
	files    daemon.Files
	running  atomic.Int32
	watchers watchers
	networks networks
	layers   *buildLayers
	// failed holds the executions whose filesystems no record leads to, and when each ended.
	failed sync.Map
}

func newStepExecutor(inner executor.Executor, runc string, files daemon.Files) *stepExecutor {
	return &stepExecutor{Executor: inner, runc: runc, files: files, layers: newBuildLayers()}
}

// container is what BuildKit asks to run.
type container struct {
	id      string
	root    executor.Mount
	mounts  []executor.Mount
	process executor.ProcessInfo
	started chan<- struct{}
}

// Run implements executor.Executor.
func (e *stepExecutor) Run(
	ctx context.Context,
	id string,
	root executor.Mount,
	mounts []executor.Mount,
	process executor.ProcessInfo,
	started chan<- struct{},
) (resources.Recorder, error) {
	e.running.Add(1)
	defer e.running.Add(-1)
	c := &container{
		id:      cmp.Or(id, identity.NewID()),
		root:    root,
		mounts:  slices.Clone(mounts),
		process: process,
		started: started,
	}
	call, isStep := stepcall.Parse(process.Meta.Args)
	if !isStep {
		e.layers.note(&process.Meta)
		defer e.layers.note(&process.Meta)
		return e.runToEnd(ctx, c)
	}
	w := e.watchers.claim(call.Execution)
	if w == nil {
		return nil, errors.New(daemon.NotWatched)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.gone, cancel)()
	recorder, exit, err := e.runStep(ctx, c, w)
	if err != nil {
		return nil, err
	}
	if exit.Code != 0 {
		e.abandon(call.Execution)
	}
	return recorder, w.send(daemon.StepReport{Exit: exit})
}

func (e *stepExecutor) runStep(
	ctx context.Context,
	c *container,
	w *watcher,
) (resources.Recorder, *daemon.Exit, error) {
	meta := &c.process.Meta
	meta.Env = executor.ReplaceEnv(meta.Env, w.request.Env)
	if w.request.Network.IsValid() {
		meta.ExtraHosts = []executor.HostIP{{IP: w.request.Network.AsSlice()}}
	}
	c.process.Stdout = w
	c.process.Stderr = w
	if w.request.Interactive {
		meta.Tty = w.request.Terminal
		c.process.Stdin = w.keys
		c.process.Resize = w.sizes
	}
	exports, err := mountExports(c)
	if err != nil {
		return nil, nil, err
	}
	defer exports.remove()
	closeCancel, err := exports.relayCancel(w)
	if err != nil {
		return nil, nil, err
	}
	defer closeCancel()
	if len(w.request.Caches) > 0 {
		if err := exports.askForLeftovers(); err != nil {
			return nil, nil, err
		}
	}
	caches, err := prepareCaches(ctx, volumeListOf(e.files), w, c)
	if err != nil {
		return nil, nil, err
	}
	recorder, exit, err := e.runProcess(ctx, c, w, exports)
	caches.finish(ctx, exit, parseLeftovers(exports.read(leftoversFile)))
	return recorder, exit, err
}

// runProcess returns no Exit for a process that was killed, or could not start.
func (e *stepExecutor) runProcess(
	ctx context.Context,
	c *container,
	w *watcher,
	exports exports,
) (resources.Recorder, *daemon.Exit, error) {
	if err := w.send(daemon.StepReport{Started: true}); err != nil {
		return nil, nil, err
	}
	recorder, err := e.runToEnd(ctx, c)
	if ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}
	exit := &daemon.Exit{Env: exports.read(envFile), Outputs: exports.read(outputFile)}
	if err == nil {
		return recorder, exit, nil
	}
	failure, exited := errors.AsType[*gateway.ExitError](err)
	if !exited || failure.Err != nil && !errors.Is(failure.Err, syscall.ENOMEM) {
		return nil, nil, err
	}
	exit.Code = int(failure.ExitCode)
	exit.OutOfMemory = failure.Err != nil
	exit.DiskFull = e.files.DiskFull()
	return recorder, exit, nil
}

// runToEnd returns only once the container is gone. BuildKit tries just once to
// kill it, and leaves it running if it was still being created at that moment.
func (e *stepExecutor) runToEnd(ctx context.Context, c *container) (resources.Recorder, error) {
	inNetwork, leave, err := e.networks.join(context.WithoutCancel(ctx), &c.process.Meta)
	if err != nil {
		return nil, err
	}
	defer leave()
	memory := watchMemory(e.files, c)
	defer memory.close()

	alive, ended := context.WithCancel(context.WithoutCancel(ctx))
	defer ended()
	defer context.AfterFunc(ctx, func() {
		for ; alive.Err() == nil; time.Sleep(20 * time.Millisecond) {
			_ = exec.CommandContext(alive, e.runc, "kill", c.id, "KILL").Run()
		}
	})()
	recorder, err := e.Executor.Run(inNetwork, c.id, c.root, c.mounts, c.process, c.started)
	if err != nil && ctx.Err() != nil {
		// As a plain failure, BuildKit would pass it on to another run that shares the process.
		return nil, context.Cause(ctx)
	}
	if failure, exited := errors.AsType[*gateway.ExitError](err); exited && failure.Err == nil && memory.ranOut() {
		failure.Err = syscall.ENOMEM
	}
	return recorder, err
}

// Exec implements executor.Executor.
func (e *stepExecutor) Exec(ctx context.Context, id string, process executor.ProcessInfo) error {
	if !slices.Contains(process.Meta.Env, stepcall.CheckVariable) {
		return e.Executor.Exec(ctx, id, process)
	}
	verdict := process.Stderr
	process.Stderr = process.Stdout
	if err := e.Executor.Exec(ctx, id, process); err != nil {
		_, _ = io.WriteString(verdict, err.Error())
	}
	return nil
}

// abandon notes that no record will lead to an execution's filesystem, which can then be discarded.
func (e *stepExecutor) abandon(execution job.Execution) {
	e.failed.Store(execution, time.Now())
}

// forgetFailures spares recent ones, whose filesystems BuildKit may not list yet.
func (e *stepExecutor) forgetFailures(kept map[job.Execution]bool) {
	for execution, ended := range e.failed.Range {
		if !kept[execution.(job.Execution)] && time.Since(ended.(time.Time)) > listingDelay {
			e.failed.Delete(execution)
		}
	}
}

func (e *stepExecutor) awaitIdle(limit time.Duration) {
	for deadline := time.Now().Add(limit); e.running.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
}
