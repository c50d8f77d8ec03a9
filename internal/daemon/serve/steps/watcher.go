package steps

import (
	"context"
	"io"
	"sync"

	"github.com/moby/buildkit/executor"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/job"
)

// Watchers holds the permissions to execute a step that clients have given, and that no process has used yet.
type Watchers struct {
	mu      sync.Mutex
	pending map[job.Execution]*watcher
}

func newWatchers() *Watchers {
	return &Watchers{pending: map[job.Execution]*watcher{}}
}

// Watch handles daemon.MethodWatch. Until the client hangs up, the execution may run once, and reports to the client.
func (w *Watchers) Watch(request daemon.WatchRequest, call daemon.Call[daemon.StepReport]) error {
	connected, disconnect := context.WithCancel(call.Context())
	stopping, markStopping := context.WithCancel(connected)
	defer markStopping()
	canceled, markCanceled := context.WithCancel(context.Background())
	defer markCanceled()
	stdin, stdinWriter := io.Pipe()
	context.AfterFunc(connected, func() { _ = stdinWriter.Close() })
	client := &watcher{
		request:   request,
		connected: connected,
		canceled:  canceled,
		stopping:  stopping,
		stdin:     stdin,
		sizes:     make(chan executor.WinSize, 1),
		call:      call,
	}

	w.mu.Lock()
	w.pending[request.Execution] = client
	w.mu.Unlock()
	// The empty report tells the client that it may now have BuildKit solve the step.
	err := client.send(daemon.StepReport{})

	client.relayInput(stdinWriter, func() {
		markStopping()
		markCanceled()
	})

	w.take(request.Execution)
	disconnect()
	// Nothing may be sent once the handler has returned, so this waits for a send that is under way.
	client.mu.Lock()
	defer client.mu.Unlock()
	return err
}

// take uses up the permission for an execution, and returns the client that gave it. It returns nil if there is none.
func (w *Watchers) take(execution job.Execution) *watcher {
	w.mu.Lock()
	defer w.mu.Unlock()
	client := w.pending[execution]
	delete(w.pending, execution)
	return client
}

// watcher is the client that has asked for an execution.
type watcher struct {
	request daemon.WatchRequest
	// connected ends with the client's call. The step is then killed.
	connected context.Context
	// canceled ends when the client asks for the step to be ended gracefully.
	canceled context.Context
	// stopping ends with either of those two, after which the step is sure to be cut off.
	stopping context.Context
	// stdin and sizes carry the user's keys and the sizes of the terminal. Only an interactive step reads them.
	stdin *io.PipeReader
	sizes chan executor.WinSize

	// mu orders the sends on the call.
	mu   sync.Mutex
	call daemon.Call[daemon.StepReport]
}

// connectTo adds to a step's process what the client has sent beside the LLB, and gives it the client's streams.
func (w *watcher) connectTo(process *executor.ProcessInfo) {
	process.Meta.Env = executor.ReplaceEnv(process.Meta.Env, w.request.Env)
	if w.request.Network.IsValid() {
		process.Meta.ExtraHosts = []executor.HostIP{{IP: w.request.Network.AsSlice()}}
	}
	process.Stdout = w
	process.Stderr = w
	if w.request.Interactive {
		process.Meta.Tty = w.request.Terminal
		process.Stdin = w.stdin
		process.Resize = w.sizes
	}
}

// relayInput passes on what the client sends, until the client hangs up.
func (w *watcher) relayInput(stdin io.WriteCloser, cancelStep func()) {
	// Keys wait in a queue, so that a process that reads none does not keep this loop from seeing the hang-up.
	const typeAhead = 4096
	keys := make(chan daemon.Input, typeAhead)
	defer close(keys)
	go func() {
		for input := range keys {
			_, _ = stdin.Write(input.Data)
			if input.End {
				_ = stdin.Close()
			}
		}
	}()

	for {
		input, err := w.call.NextInput()
		switch {
		case err != nil:
			return
		case input.Cancel:
			cancelStep()
		case input.Rows != 0:
			w.resize(executor.WinSize{Rows: input.Rows, Cols: input.Columns})
		default:
			keys <- input
		}
	}
}

// resize replaces any size that the process has not taken yet, and so never blocks.
func (w *watcher) resize(size executor.WinSize) {
	select {
	case <-w.sizes:
	default:
	}
	w.sizes <- size
}

// send sends a report to the client. It fails once the client has hung up.
func (w *watcher) send(report daemon.StepReport) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.connected.Err(); err != nil {
		return err
	}
	return w.call.Send(report)
}

// Write sends the step's output to the client.
func (w *watcher) Write(p []byte) (int, error) {
	return len(p), w.send(daemon.StepReport{Output: p})
}

// Close does nothing. The end of the output is not the end of the call, as the exit has yet to be sent.
func (w *watcher) Close() error {
	return nil
}
