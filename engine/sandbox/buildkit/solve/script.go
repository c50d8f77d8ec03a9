package solve

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"

	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/moby/buildkit/solver/pb"

	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate"
)

// Script is a shell script of Ingot's own that works on a volume. It runs as root in the job's first image, with no
// network, and at the top of the volume.
type Script struct {
	Text string
	// Stdin and Stdout may be nil.
	Stdin  io.ReadCloser
	Stdout io.Writer
}

// ScriptError is the failure of a Script that has written to its standard error.
type ScriptError struct {
	// Stderr is the first line of what it wrote.
	Stderr string
	Err    error
}

func (e *ScriptError) Error() string { return fmt.Sprintf("%s: %v", e.Stderr, e.Err) }

func (e *ScriptError) Unwrap() error { return e.Err }

// VolumeMount returns the mount of a volume for a Script.
func VolumeMount(volume *pb.CacheOpt) gateway.Mount {
	return gateway.Mount{Dest: "/dev/volume", MountType: pb.MountType_CACHE, CacheOpt: volume}
}

// Run runs the script to its end.
func (s Script) Run(ctx context.Context, gw gateway.Client, spec *job.Spec, volume gateway.Mount) error {
	running, err := s.Start(ctx, gw, spec, volume)
	if err != nil {
		return err
	}
	defer running.Release(ctx)
	return running.Wait()
}

// Start starts the script in a container of its own. The caller must call Release.
func (s Script) Start(
	ctx context.Context,
	gw gateway.Client,
	spec *job.Spec,
	volume gateway.Mount,
) (*RunningScript, error) {
	root, err := Chain(ctx, gw, translate.Start(spec))
	if err != nil {
		return nil, err
	}
	container, err := gw.NewContainer(ctx, gateway.NewContainerRequest{
		Mounts:  []gateway.Mount{{Dest: "/", MountType: pb.MountType_BIND, Ref: root}, volume},
		NetMode: pb.NetMode_NONE,
	})
	if err != nil {
		return nil, err
	}

	stdout := s.Stdout
	if stdout == nil {
		stdout = io.Discard
	}
	running := &RunningScript{container: container}
	running.process, err = container.Start(ctx, gateway.StartRequest{
		Args:   []string{"/bin/sh", "-ec", s.Text},
		Env:    []string{"PATH=/usr/local/bin:/usr/bin:/bin"},
		Cwd:    volume.Dest,
		Stdin:  s.Stdin,
		Stdout: NopCloser(stdout),
		Stderr: NopCloser(&running.stderr),
	})
	if err != nil {
		running.Release(ctx)
		return nil, err
	}
	return running, nil
}

// RunningScript is a Script that has started.
type RunningScript struct {
	container gateway.Container
	process   gateway.ContainerProcess
	stderr    Head
}

// Wait waits for the script's end.
func (r *RunningScript) Wait() error {
	err := r.process.Wait()
	stderr := r.stderr.FirstLine()
	if err != nil && stderr != "" {
		return &ScriptError{Stderr: stderr, Err: err}
	}
	return err
}

// Release kills the script if it is still running, and unmounts its volume.
func (r *RunningScript) Release(ctx context.Context) { _ = r.container.Release(ctx) }

// Head is a writer that keeps the start of a process's output, for a message. It is safe for concurrent use.
type Head struct {
	mu   sync.Mutex
	text []byte
}

func (h *Head) Write(p []byte) (int, error) {
	const kept = 300
	h.mu.Lock()
	defer h.mu.Unlock()
	h.text = append(h.text, p[:min(len(p), kept-len(h.text))]...)
	return len(p), nil
}

// FirstLine returns the first line of the output that is not blank.
func (h *Head) FirstLine() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	line, _, _ := strings.Cut(strings.TrimSpace(string(h.text)), "\n")
	return line
}

// NopCloser adds to a writer the Close that BuildKit's gateway asks for.
func NopCloser(w io.Writer) io.WriteCloser { return nopCloser{w} }

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }
