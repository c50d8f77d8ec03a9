package daemon

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"syscall"

	buildkit "github.com/moby/buildkit/client"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// ErrNotRunning is the error when nothing listens on a home's socket.
var ErrNotRunning = errors.New("the daemon is not running")

// Dialer opens a new socket to a daemon.
type Dialer func(context.Context) (net.Conn, error)

// dial is the Dialer for the home's daemon. It fails with ErrNotRunning if there is none.
func (f Files) dial(ctx context.Context) (net.Conn, error) {
	var socket net.Conn
	err := f.WithSocket(func(path string) error {
		var err error
		socket, err = new(net.Dialer).DialContext(ctx, "unix", path)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, ErrNotRunning
	}
	return socket, err
}

// isListening reports whether the home has a daemon, of whichever build.
func (f Files) isListening(ctx context.Context) bool {
	socket, err := f.dial(ctx)
	if err != nil {
		return false
	}
	_ = socket.Close()
	return true
}

// connection carries the calls of Ingot's service to one daemon process. It never reconnects, as a new daemon would
// know nothing of the locks that were held in the old one.
type connection struct {
	rpc *grpc.ClientConn
	// socket is kept because rpc closes it only if a call has used it.
	socket net.Conn
}

func newConnection(socket net.Conn) (*connection, error) {
	unused := make(chan net.Conn, 1)
	unused <- socket
	close(unused)
	dialOnce := func(context.Context, string) (net.Conn, error) {
		if socket, isFirstDial := <-unused; isFirstDial {
			return socket, nil
		}
		return nil, ErrNotRunning
	}

	rpc, err := grpc.NewClient("passthrough:///ingot",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		// gRPC would close an idle connection, and dial again for the next call.
		grpc.WithIdleTimeout(0),
		grpc.WithContextDialer(dialOnce),
	)
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return &connection{rpc: rpc, socket: socket}, nil
}

// connect opens a connection to the home's daemon. It fails with ErrNotRunning if there is none.
func (f Files) connect(ctx context.Context) (*connection, error) {
	socket, err := f.dial(ctx)
	if err != nil {
		return nil, err
	}
	return newConnection(socket)
}

// attach starts the call that keeps a client attached, and waits for the daemon's reply. The context bounds only that
// wait: if it ends first, attach closes the connection and returns errAttachInterrupted.
func (c *connection) attach(ctx context.Context, request AttachRequest) (*clientCall[AttachReply], AttachReply, error) {
	stopWatching := context.AfterFunc(ctx, c.close)
	call, reply, err := MethodAttach.begin(context.WithoutCancel(ctx), c.rpc, request)
	if !stopWatching() {
		return nil, AttachReply{}, errAttachInterrupted
	}
	return call, reply, err
}

var errAttachInterrupted = errors.New("the wait for the daemon's reply has been interrupted")

func (c *connection) close() {
	_ = c.rpc.Close()
	_ = c.socket.Close()
}

// newBuildKitClient returns a client of a daemon's BuildKit services. It opens sockets of its own when it needs them.
func newBuildKitClient(ctx context.Context, dial Dialer) (*buildkit.Client, error) {
	return buildkit.New(ctx, "", buildkit.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
		return dial(ctx)
	}))
}
