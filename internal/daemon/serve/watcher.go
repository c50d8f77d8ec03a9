package serve

import (
	"context"
	"io"
	"sync"

	"github.com/moby/buildkit/executor"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/job"
)

// watchers holds the executions that clients have asked for.
type watchers struct {
	pending sync.Map
}

// watcher is the client that asked for an execution.
type watcher struct {
	request daemon.WatchRequest
	// gone ends with the client's call.
	gone context.Context
	// canceled ends when the client asks for the step to be ended with a grace.
	canceled context.Context
	// wanted ends with either of those two, after which the step is sure to be cut off.
	wanted context.Context
	// keys and sizes are read only for an interactive step.
	keys  *io.PipeReader
	sizes chan executor.WinSize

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

func (ws *watchers) watch(request daemon.WatchRequest, call daemon.Call[daemon.StepReport]) error {
	gone, leave := context.WithCancel(call.Context())
	keys, typed := io.Pipe()
	canceled, cancel := context.WithCancel(context.Background())
	defer cancel()
	w := &watcher{
		request:  request,
		gone:     gone,
		canceled: canceled,
		call:     call,
		keys:     keys,
		sizes:    make(chan executor.WinSize, 1),
	}
	wanted, giveUp := context.WithCancel(gone)
	defer giveUp()
	w.wanted = wanted
	ws.pending.Store(request.Execution, w)
	err := w.send(daemon.StepReport{})

	// Keys wait apart, so that a process which reads none cannot hide the client's leaving.
	const typeAhead = 4096
	queue := make(chan daemon.Input, typeAhead)
	go func() {
		for input := range queue {
			_, _ = typed.Write(input.Data)
			if input.End {
				_ = typed.Close()
			}
		}
	}()
	context.AfterFunc(gone, func() { _ = typed.Close() })
	for input, ended := call.NextInput(); ended == nil; input, ended = call.NextInput() {
		if input.Cancel {
			giveUp()
			cancel()
			continue
		}
		if input.Rows == 0 {
			queue <- input
			continue
		}
		select {
		case <-w.sizes:
		default:
		}
		w.sizes <- executor.WinSize{Rows: input.Rows, Cols: input.Columns}
	}
	close(queue)

	ws.claim(request.Execution)
	leave()
	// The stream must not be written once this returns.
	w.mu.Lock()
	defer w.mu.Unlock()
	return err
}

// claim takes the watcher of an execution, so that no other process can.
func (ws *watchers) claim(execution job.Execution) *watcher {
	if w, found := ws.pending.LoadAndDelete(execution); found {
		return w.(*watcher)
	}
	return nil
}
