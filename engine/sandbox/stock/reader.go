package stock

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/moby/buildkit/solver/pb"

	"github.com/ingot-ci/ingot/engine/sandbox/buildkit"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/solve"
	"github.com/ingot-ci/ingot/internal/daemon/buildkiterr"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

const (
	// readerScript makes two named pipes. It copies "out", to which steps write, to its output, and its input to
	// "cancel", which steps read. It holds each pipe open at both ends, and so outlasts each step.
	readerScript = `command -v cat >/dev/null
mkfifo -m 666 out cancel
exec 3<&0 4<>cancel
cat <&3 >&4 &
exec <>out
printf ` + readyWord + `
exec cat`
	readyWord = "ready"
)

// pipeReader is the container at the other end of the pipes of an attempt's steps.
type pipeReader struct {
	script *solve.RunningScript
	// cancels is the script's input.
	cancels *io.PipeWriter
	// ready is closed when the pipes exist.
	ready chan struct{}
	// exited is closed when the script has ended, for the reason in exitErr.
	exited  chan struct{}
	exitErr error

	mu sync.Mutex
	// greeting collects the script's output until that has the readyWord.
	greeting []byte
	isReady  bool
	// stream is nil between steps.
	stream *stepStream
}

// startReader starts the reader for the pipes in a volume. It lasts until stop or the end of the context.
func startReader(ctx context.Context, gw gateway.Client, spec *job.Spec, volume string) (*pipeReader, error) {
	input, cancels := io.Pipe()
	r := &pipeReader{cancels: cancels, ready: make(chan struct{}), exited: make(chan struct{})}
	mount := solve.VolumeMount(&pb.CacheOpt{ID: volume})
	mount.Dest = stepcall.PipeFolder
	script, err := solve.Script{Text: readerScript, Stdin: input, Stdout: r}.Start(ctx, gw, spec, mount)
	if err != nil {
		return nil, err
	}

	r.script = script
	go func() {
		defer close(r.exited)
		r.exitErr = script.Wait()
		if r.exitErr == nil {
			r.exitErr = errors.New("it has ended")
		}
	}()
	return r, nil
}

// awaitReady returns when a step can open the pipes.
func (r *pipeReader) awaitReady(ctx context.Context) error {
	select {
	case <-r.ready:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-r.exited:
	}
	if _, exited := buildkiterr.ExitCode(r.exitErr); !exited || ctx.Err() != nil {
		return r.exitErr
	}
	return &buildkit.ImageError{
		Err: r.exitErr,
		Fix: "steps need /bin/sh, and on a stock BuildKit daemon the job's first image also needs cat and mkfifo",
	}
}

// sendTo directs all further output to a stream, or drops it if the stream is nil. Once sendTo has returned, the former
// stream gets nothing more.
func (r *pipeReader) sendTo(stream *stepStream) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stream = stream
}

// Write takes the script's output. It never fails, as the job's services share the connection.
func (r *pipeReader) Write(data []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case !r.isReady:
		r.greeting = append(r.greeting, data...)
		r.isReady = bytes.Contains(r.greeting, []byte(readyWord))
		if r.isReady {
			close(r.ready)
		}
	case r.stream != nil:
		r.stream.write(data)
	}
	return len(data), nil
}

// cancel asks the process of an execution to end.
func (r *pipeReader) cancel(execution job.Execution) { _, _ = fmt.Fprintln(r.cancels, execution) }

func (r *pipeReader) stop(ctx context.Context) {
	_ = r.cancels.Close()
	r.script.Release(ctx)
}
