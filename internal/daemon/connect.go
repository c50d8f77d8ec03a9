package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	buildkit "github.com/moby/buildkit/client"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/internal/system/version"
)

const (
	// patience is how long a daemon may take to start, to answer or to stop.
	patience = 30 * time.Second
	poll     = 10 * time.Millisecond
)

// ErrNotRunning is the error when nothing listens on a home's socket.
var ErrNotRunning = errors.New("the daemon is not running")

func (f Files) dial(ctx context.Context) (conn net.Conn, err error) {
	err = f.WithSocket(func(path string) error {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", path)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, ErrNotRunning
	}
	return conn, err
}

// link is a connection to one daemon process. It never reconnects: a new
// daemon knows nothing of the locks that were held in the old one.
type link struct {
	conn *grpc.ClientConn
	pid  int
	// socket is closed by conn once it is in use.
	socket net.Conn
}

func (f Files) link(ctx context.Context) (*link, error) {
	socket, err := f.dial(ctx)
	if err != nil {
		return nil, err
	}
	l, err := linkOver(socket)
	l.pid = peerOf(socket)
	return l, err
}

func linkOver(socket net.Conn) (l *link, err error) {
	l = &link{socket: socket}
	unused := make(chan net.Conn, 1)
	unused <- socket
	close(unused)
	l.conn, err = grpc.NewClient("passthrough:///ingot", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithIdleTimeout(0),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if socket, first := <-unused; first {
				return socket, nil
			}
			return nil, ErrNotRunning
		}))
	return l, err
}

func (l *link) close() {
	_ = l.conn.Close()
	_ = l.socket.Close()
}

// Options says which daemon to use, and how.
type Options struct {
	Home       home.Home
	DiskBudget int64
	// Notice is told of a wait that the user should know about.
	Notice func(message string)
}

// Connect attaches to the home's daemon. It starts one if none runs, and
// replaces that of another build once it is idle. The context bounds only this call.
func Connect(ctx context.Context, options Options) (*Client, error) {
	const maxFailures = 5
	files := FilesOf(options.Home)
	for failures, noticed := 0, false; ; {
		client, reply, err := files.attach(ctx, options.DiskBudget)
		switch {
		case ctx.Err() != nil && client == nil:
			return nil, ctx.Err()
		case client != nil:
			client.home = options.Home
			return client, nil
		case err == nil && !reply.Stopping:
			if !noticed {
				options.Notice(fmt.Sprintf("waiting for the daemon of ingot %s to finish its runs; `ingot daemon stop` ends them", reply.Status.Version))
			}
			noticed = true
			pause(ctx, 20*poll)
		case errors.Is(err, context.DeadlineExceeded) || failures == maxFailures:
			return nil, fault.WithFix(fmt.Errorf("the daemon does not answer: %w", cmp.Or(err, ErrNotRunning)),
				"run `ingot daemon stop`, and see "+files.Log())
		default:
			// It is absent, stopping or has just died.
			if err := files.start(ctx, options.Home); err != nil {
				return nil, err
			}
			failures++
		}
	}
}

func pause(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}

func (f Files) attach(ctx context.Context, diskBudget int64) (*Client, AttachReply, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	l, err := f.link(ctx)
	if err != nil {
		return nil, AttachReply{}, err
	}
	stopWaiting := context.AfterFunc(ctx, l.close)
	var reply AttachReply
	session, err := MethodAttach.open(context.WithoutCancel(ctx), l.conn, AttachRequest{
		Build:      version.Build(),
		DiskBudget: diskBudget,
	})
	if err == nil {
		reply, err = session.next()
	}
	if !stopWaiting() {
		return nil, reply, ctx.Err()
	}
	if err != nil || !reply.Accepted {
		l.close()
		return nil, reply, err
	}
	client := &Client{link: l, files: f, session: session, Status: reply.Status}
	client.BuildKit, err = buildkit.New(ctx, "",
		buildkit.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return f.dial(ctx) }))
	if err != nil {
		l.close()
		return nil, reply, err
	}
	return client, reply, nil
}

// Start returns once the home has a daemon, of whichever build.
func Start(ctx context.Context, h home.Home) error { return FilesOf(h).start(ctx, h) }

// start returns once some daemon listens. Commands that race take turns, and
// all but the first find that there is nothing left to do.
func (f Files) start(ctx context.Context, h home.Home) error {
	if err := f.Create(); err != nil {
		return err
	}
	turn := flock.New(filepath.Join(f.Dir, "start.lock"))
	defer turn.Close()
	// The command whose turn it is may be suspended. If two daemons start, the daemon's own lock picks one.
	waiting, cancel := context.WithTimeout(ctx, cas.MaxSilence)
	defer cancel()
	if _, err := turn.TryLockContext(waiting, poll); err != nil && (ctx.Err() != nil || waiting.Err() == nil) {
		return err
	}
	if socket, err := f.dial(ctx); err == nil {
		return socket.Close()
	}
	err := startInBackground(ctx, h)
	if err != nil {
		// A command that was killed in its turn may have left one that was starting.
		if socket, absent := f.dial(ctx); absent == nil {
			return socket.Close()
		}
	}
	return err
}

// Create makes the daemon's folder, which is what keeps other users from the socket.
func (f Files) Create() error {
	err := os.MkdirAll(f.Dir, 0o700)
	if err == nil {
		err = os.Chmod(f.Dir, 0o700)
	}
	if err != nil {
		return fault.WithFix(fmt.Errorf("cannot create the daemon's folder: %w", err),
			"set INGOT_HOME to a folder of your own")
	}
	return nil
}

// StatusOf describes the home's daemon, or fails with ErrNotRunning.
func StatusOf(ctx context.Context, h home.Home) (Status, error) {
	return FilesOf(h).describe(ctx, MethodStatus, patience)
}

func (f Files) describe(ctx context.Context, method Method[None, Status], limit time.Duration) (Status, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	l, err := f.link(ctx)
	if err != nil {
		return Status{}, err
	}
	defer l.close()
	status, err := method.ask(ctx, l.conn, None{})
	status.PID = l.pid
	return status, err
}

// Stop ends the home's daemon and waits until it is gone, or fails with ErrNotRunning.
func Stop(ctx context.Context, h home.Home) (Status, error) {
	const gracefully = 5 * time.Second
	files := FilesOf(h)
	status, err := files.describe(ctx, MethodStop, gracefully)
	if status.PID == 0 {
		return status, err
	}
	// The handle goes on naming this process even if its number is reused.
	process, err := os.FindProcess(status.PID)
	if err != nil {
		return status, err
	}
	if files.awaitExit(ctx, gracefully) == nil || ctx.Err() != nil {
		return status, ctx.Err()
	}
	if errors.Is(process.Kill(), os.ErrProcessDone) {
		return status, nil // The lock is a new daemon's.
	}
	return status, files.awaitExit(ctx, patience)
}

func (f Files) awaitExit(ctx context.Context, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	alive := flock.New(f.Lock())
	defer alive.Close()
	if _, err := alive.TryRLockContext(ctx, poll); err != nil {
		return fmt.Errorf("the daemon has not stopped: %w", err)
	}
	return nil
}
