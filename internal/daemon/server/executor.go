package server

import (
	"context"
	"errors"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"github.com/moby/buildkit/executor"
	resources "github.com/moby/buildkit/executor/resources/types"
	gateway "github.com/moby/buildkit/frontend/gateway/pb"
	"github.com/moby/buildkit/identity"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/stepcall"
	"github.com/ingot-ci/ingot/job"
)

// stepExecutor wraps BuildKit's executor. It runs a step only for the client
// that watches it, and at most once. The step's output goes straight to that
// client, since BuildKit would clip it, or else hold all of it in memory.
type stepExecutor struct {
	executor.Executor
	runc    string
	files   daemon.Files
	running atomic.Int32

	mu       sync.Mutex
	watchers map[job.Execution]*watcher
}

func newStepExecutor(inner executor.Executor, runc string, files daemon.Files) *stepExecutor {
	return &stepExecutor{Executor: inner, runc: runc, files: files, watchers: map[job.Execution]*watcher{}}
}

// watcher is the client that asked for an execution.
type watcher struct {
	request daemon.WatchRequest
	// gone ends with the client's call.
	gone context.Context

	mu   sync.Mutex
	call daemon.Call[daemon.StepReport]
}

func (w *watcher) send(report daemon.StepReport) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.gone.Err(); err != nil {
		return err
	}
	return w.call.Send(report)
}

func (w *watcher) Write(p []byte) (int, error) {
	return len(p), w.send(daemon.StepReport{Output: p})
}

func (w *watcher) Close() error { return nil }

func (e *stepExecutor) watch(request daemon.WatchRequest, call daemon.Call[daemon.StepReport]) error {
	gone, leave := context.WithCancel(call.Context())
	w := &watcher{request: request, gone: gone, call: call}
	e.mu.Lock()
	e.watchers[request.Execution] = w
	e.mu.Unlock()

	err := w.send(daemon.StepReport{})
	call.AwaitHangUp()
	e.claim(request.Execution)
	leave()
	// The stream must not be written once this returns.
	w.mu.Lock()
	defer w.mu.Unlock()
	return err
}

// claim takes the watcher of an execution, so that no other process can.
func (e *stepExecutor) claim(execution job.Execution) *watcher {
	e.mu.Lock()
	defer e.mu.Unlock()
	w := e.watchers[execution]
	delete(e.watchers, execution)
	return w
}

// Run implements executor.Executor.
func (e *stepExecutor) Run(ctx context.Context, id string, root executor.Mount, mounts []executor.Mount, process executor.ProcessInfo, started chan<- struct{}) (resources.Recorder, error) {
	e.running.Add(1)
	defer e.running.Add(-1)
	call, isStep := stepcall.Parse(process.Meta.Args)
	if !isStep {
		return e.runToEnd(ctx, id, root, mounts, process, started)
	}
	w := e.claim(call.Execution)
	if w == nil {
		return nil, errors.New(daemon.NotWatched)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.gone, cancel)()

	mounts, err := prepareCaches(ctx, w.request, root, mounts, process.Meta.User)
	if err != nil {
		return nil, err
	}
	if err := w.send(daemon.StepReport{Started: true}); err != nil {
		return nil, err
	}
	process.Stdout, process.Stderr = w, w
	recorder, err := e.runToEnd(ctx, id, root, mounts, process, started)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	exit := &daemon.Exit{}
	if failure, exited := errors.AsType[*gateway.ExitError](err); exited && failure.Err == nil {
		exit = &daemon.Exit{Code: int(failure.ExitCode), DiskFull: e.files.DiskFull()}
	} else if err != nil {
		return nil, err
	}
	return recorder, w.send(daemon.StepReport{Exit: exit})
}

// runToEnd returns only once the container is gone. BuildKit tries just once to
// kill it, and leaves it running if it was still being created at that moment.
func (e *stepExecutor) runToEnd(ctx context.Context, id string, root executor.Mount, mounts []executor.Mount, process executor.ProcessInfo, started chan<- struct{}) (resources.Recorder, error) {
	if id == "" {
		id = identity.NewID()
	}
	alive, ended := context.WithCancel(context.WithoutCancel(ctx))
	defer ended()
	defer context.AfterFunc(ctx, func() {
		for ; alive.Err() == nil; time.Sleep(20 * time.Millisecond) {
			_ = exec.CommandContext(alive, e.runc, "kill", id, "KILL").Run()
		}
	})()
	recorder, err := e.Executor.Run(context.WithoutCancel(ctx), id, root, mounts, process, started)
	if err != nil && ctx.Err() != nil {
		// As a plain failure, BuildKit would pass it on to another run that shares the process.
		err = context.Cause(ctx)
	}
	return recorder, err
}

func (e *stepExecutor) awaitIdle(limit time.Duration) {
	for deadline := time.Now().Add(limit); e.running.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
}
