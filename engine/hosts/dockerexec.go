package hosts

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"
)

// dial connects to BuildKit through a process in the container, as the daemon's socket is not visible outside it.
func (c buildKitContainer) dial(ctx context.Context) (net.Conn, error) {
	docker, err := newDockerClient()
	if err != nil {
		return nil, err
	}
	// The process's streams have a connection of their own, which outlasts the client.
	defer docker.close()

	_, streams, err := c.exec(ctx, docker, client.ExecCreateOptions{
		Cmd:         []string{"buildctl", "dial-stdio"},
		AttachStdin: true,
	})
	if err != nil {
		return nil, dockerError("exec", err)
	}
	return newExecConn(streams), nil
}

// run runs a command in the container. If the command fails, the error is what it wrote to its standard error.
func (c buildKitContainer) run(ctx context.Context, docker *dockerClient, command ...string) error {
	id, streams, err := c.exec(ctx, docker, client.ExecCreateOptions{Cmd: command})
	if err != nil {
		return err
	}
	defer streams.Close()
	stopWatching := context.AfterFunc(ctx, streams.Close)
	defer stopWatching()

	var stderr strings.Builder
	if _, err := stdcopy.StdCopy(io.Discard, &stderr, streams.Reader); err != nil {
		return err
	}
	process, err := docker.ExecInspect(ctx, id, client.ExecInspectOptions{})
	switch {
	case err != nil:
		return err
	case process.Running:
		return fmt.Errorf("the output of %s has broken off", command[0])
	case process.ExitCode == 0:
		return nil
	case stderr.Len() == 0:
		return fmt.Errorf("%s has exited with code %d", command[0], process.ExitCode)
	}
	return errors.New(strings.TrimSpace(stderr.String()))
}

// exec starts a process in the container, and returns its id and its streams. The caller closes the streams.
func (c buildKitContainer) exec(
	ctx context.Context, docker *dockerClient, options client.ExecCreateOptions,
) (id string, streams *client.HijackedResponse, err error) {
	options.AttachStdout = true
	options.AttachStderr = true
	created, err := docker.ExecCreate(ctx, c.name, options)
	if err != nil {
		return "", nil, err
	}
	attached, err := docker.ExecAttach(ctx, created.ID, client.ExecAttachOptions{})
	if err != nil {
		return "", nil, err
	}
	return created.ID, &attached.HijackedResponse, nil
}

// execConn is a connection to the standard input and output of a process in a container. Docker sends standard
// output and standard error in frames on one stream, so only writes go straight to the embedded connection.
type execConn struct {
	net.Conn
	stdout *io.PipeReader
}

func newExecConn(streams *client.HijackedResponse) *execConn {
	stdout, stdoutWriter := io.Pipe()
	go func() {
		var stderr strings.Builder
		_, err := stdcopy.StdCopy(stdoutWriter, &stderr, streams.Reader)
		// The process's standard error is a better explanation than a bare end of output.
		if complaint := strings.TrimSpace(stderr.String()); complaint != "" {
			err = errors.New(complaint)
		}
		stdoutWriter.CloseWithError(err)
	}()
	return &execConn{Conn: streams.Conn, stdout: stdout}
}

// Read reads the process's standard output.
func (c *execConn) Read(p []byte) (int, error) {
	return c.stdout.Read(p)
}

// Close ends the process's standard input, and stops the reading of its output.
func (c *execConn) Close() error {
	return errors.Join(c.stdout.Close(), c.Conn.Close())
}
