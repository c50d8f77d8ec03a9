package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gofrs/flock"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/internal/system/version"
)

const (
	// responseTimeout is how long a daemon may take to answer or to stop.
	responseTimeout = 30 * time.Second
	// pollInterval is the pause between two tries to take a file lock.
	pollInterval = 10 * time.Millisecond
	// busyPollInterval is the pause between two tries to replace a daemon of another build that has clients.
	busyPollInterval = 200 * time.Millisecond
	// maxStarts is how often Connect starts a daemon before it gives up.
	maxStarts = 5
)

// Options says whose daemon to use, and how.
type Options struct {
	Home home.Home
	// DiskBudget is the size to which the daemon shrinks the home, by eviction, once the client has left.
	DiskBudget int64
	// Notice is called with a message for the user when Connect has to wait.
	Notice func(message string)
}

// Connect attaches to the home's daemon. It starts one if none is running, and replaces a daemon of another build as
// soon as that is idle. The context bounds only this call.
func Connect(ctx context.Context, options Options) (*Client, error) {
	files := FilesOf(options.Home)
	starts := 0
	hasNoticed := false
	for {
		client, reply, err := attachToHome(ctx, options)
		switch {
		case client != nil:
			return client, nil
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err == nil && !reply.Stopping:
			// The daemon is of another build, and still has clients.
			if !hasNoticed {
				const format = "waiting for the daemon of ingot %s to finish its runs; `ingot daemon stop` ends them"
				options.Notice(fmt.Sprintf(format, reply.Status.Version))
				hasNoticed = true
			}
			sleep(ctx, busyPollInterval)
		case errors.Is(err, context.DeadlineExceeded) || starts == maxStarts:
			err = fmt.Errorf("the daemon does not answer: %w", cmp.Or(err, ErrNotRunning))
			return nil, fault.WithFix(err, "run `ingot daemon stop`, and see "+files.Log())
		default:
			// The daemon is absent, is stopping, or has just died.
			if err := Start(ctx, options.Home); err != nil {
				return nil, err
			}
			starts++
		}
	}
}

// sleep returns early if the context ends.
func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}

// attachToHome tries once to attach to the home's daemon. If the daemon turns the client away, it returns the reply
// with neither a client nor an error.
func attachToHome(ctx context.Context, options Options) (*Client, AttachReply, error) {
	ctx, cancel := context.WithTimeout(ctx, responseTimeout)
	defer cancel()
	files := FilesOf(options.Home)
	conn, err := files.connect(ctx)
	if err != nil {
		return nil, AttachReply{}, err
	}

	attachment, reply, err := conn.attach(ctx, AttachRequest{Build: version.Build(), DiskBudget: options.DiskBudget})
	if errors.Is(err, errAttachInterrupted) {
		return nil, reply, ctx.Err()
	}
	if err != nil || !reply.Accepted {
		conn.close()
		return nil, reply, err
	}

	client := &Client{Status: reply.Status, conn: conn, attachment: attachment, home: options.Home}
	client.BuildKit, err = newBuildKitClient(ctx, files.dial)
	if err != nil {
		conn.close()
		return nil, reply, err
	}
	return client, reply, nil
}

// Start returns once the home has a daemon, of whichever build. Of several commands that race to start one, only the
// first does. The others wait for it, and then find that there is nothing left to do.
func Start(ctx context.Context, ingotHome home.Home) error {
	files := FilesOf(ingotHome)
	if err := files.Create(); err != nil {
		return err
	}
	startLock := flock.New(files.startLock())
	defer startLock.Close()
	if err := awaitStartLock(ctx, startLock); err != nil {
		return err
	}
	if files.isListening(ctx) {
		return nil
	}

	err := startInBackground(ctx, ingotHome)
	if err != nil && files.isListening(ctx) {
		// A command that was killed while it held the lock has left a daemon that was still starting.
		return nil
	}
	return err
}

// awaitStartLock takes the lock, or else returns without it after a while, as its holder may be suspended. If two
// daemons then start, the daemon's own lock picks one.
func awaitStartLock(ctx context.Context, lock *flock.Flock) error {
	waitCtx, cancel := context.WithTimeout(ctx, cas.MaxSilence)
	defer cancel()
	_, err := lock.TryLockContext(waitCtx, pollInterval)
	if timedOut := waitCtx.Err() != nil && ctx.Err() == nil; timedOut {
		return nil
	}
	return err
}

// StatusOf describes the home's daemon, or fails with ErrNotRunning.
func StatusOf(ctx context.Context, ingotHome home.Home) (Status, error) {
	return FilesOf(ingotHome).askStatus(ctx, MethodStatus, responseTimeout)
}

// askStatus calls a method that replies with the status. Once it has connected, it returns the daemon's PID even
// with an error.
func (f Files) askStatus(ctx context.Context, method Method[None, Status], timeout time.Duration) (Status, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := f.connect(ctx)
	if err != nil {
		return Status{}, err
	}
	defer conn.close()
	// The call may end in the closing of the socket, so the PID is read first.
	pid := peerPID(conn.socket)
	status, err := method.ask(ctx, conn.rpc, None{})
	status.PID = pid
	return status, err
}

// Stop ends the home's daemon and waits until it is gone, or fails with ErrNotRunning. It kills a daemon that does
// not answer, or does not stop by itself.
func Stop(ctx context.Context, ingotHome home.Home) (Status, error) {
	const gracePeriod = 5 * time.Second
	files := FilesOf(ingotHome)
	status, err := files.askStatus(ctx, MethodStop, gracePeriod)
	if status.PID == 0 {
		return status, err
	}
	// The handle still refers to this process even if its PID is reused.
	process, err := os.FindProcess(status.PID)
	if err != nil {
		return status, err
	}

	err = files.awaitExit(ctx, gracePeriod)
	if err == nil || ctx.Err() != nil {
		return status, ctx.Err()
	}
	if err := process.Kill(); errors.Is(err, os.ErrProcessDone) {
		// The daemon has ended, and it is a new one that holds the lock.
		return status, nil
	}
	return status, files.awaitExit(ctx, responseTimeout)
}

// awaitExit returns once no daemon holds the home's lock.
func (f Files) awaitExit(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	lock := flock.New(f.Lock())
	defer lock.Close()
	if _, err := lock.TryRLockContext(ctx, pollInterval); err != nil {
		return fmt.Errorf("the daemon has not stopped: %w", err)
	}
	return nil
}
