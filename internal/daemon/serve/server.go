// Package serve is the daemon's process: BuildKit, and beside it Ingot's own gRPC service on the same socket. It
// starts and stops the daemon, admits clients and keeps the disk within its budget. The packages below it do the rest:
//
//   - buildkit assembles BuildKit from its libraries.
//   - steps runs containers, in their jobs' networks.
//   - cachemount keeps partial writes and secrets out of cache mounts.
//   - locks holds the clients' locks.
//   - isolation sets up the daemon's namespaces.
package serve

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/gofrs/flock"
	"github.com/moby/sys/userns"
	"github.com/sirupsen/logrus"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/daemon/serve/buildkit"
	"github.com/ingot-ci/ingot/internal/daemon/serve/isolation"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/internal/system/headroom"
	"github.com/ingot-ci/ingot/internal/system/version"
)

// server is a running daemon.
type server struct {
	files    daemon.Files
	settings daemon.Settings
	// status holds the fields of the daemon's status that do not change after the start.
	status daemon.Status
	// homeLock is held until the process ends, and keeps a second daemon from the home.
	homeLock *flock.Flock
	socket   *socket
	buildkit *buildkit.Instance
	janitor  *janitor
	clients  *clients
	// stop makes Run shut the daemon down.
	stop context.CancelFunc
}

// Run is the daemon's process, from its launch to its end.
func Run(ctx context.Context, ingotHome home.Home, launched *daemon.Launched) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	daemonServer := &server{
		files:    daemon.FilesOf(ingotHome),
		settings: launched.Settings,
		status: daemon.Status{
			Offer:    launched.Settings.Offer,
			Version:  version.Release(),
			Build:    version.Build(),
			Started:  time.Now(),
			Rootless: userns.RunningInUserNS(),
		},
		clients: &clients{build: version.Build()},
		stop:    stop,
	}
	headroom.Drop()
	// BuildKit logs through logrus, and Ingot through slog, which writes to the standard logger.
	output := &rotatingLog{name: daemonServer.files.Log(), stream: os.Stderr}
	logrus.SetOutput(output)
	log.SetOutput(output)

	if launched.Settings.SweepOnly {
		err := daemonServer.sweep(ctx, ingotHome)
		launched.Report(err)
		return err
	}
	err := daemonServer.start(ctx, ingotHome)
	launched.Report(err)
	if err != nil {
		return err
	}
	return daemonServer.serve(ctx, launched.Orphaned)
}

// open locks the home, and opens its store and BuildKit's state.
func (s *server) open(ctx context.Context, ingotHome home.Home) error {
	if err := s.lockHome(ctx, ingotHome); err != nil {
		return err
	}
	store, err := cas.Open(ingotHome.Store())
	if err != nil {
		return err
	}
	if err := isolation.SetUp(s.files, s.status.Rootless); err != nil {
		return err
	}
	s.buildkit, err = buildkit.Open(ctx, buildkit.Options{
		Files:    s.files,
		Store:    store,
		Settings: s.settings,
		Rootless: s.status.Rootless,
	})
	if err != nil {
		return err
	}

	s.status.Snapshotter = s.buildkit.Snapshotter
	s.status.BuildKit = version.BuildKit()
	s.status.Runtime, _, _ = daemon.RuncVersion(ctx)
	s.janitor = newJanitor(s.files, store, s.buildkit)
	return nil
}

// lockHome takes the home's lock. It waits for an earlier daemon that is stopping, or has just been killed. The lock's
// holder may instead turn out to be starting, after its launcher was killed, and that daemon then keeps the home.
func (s *server) lockHome(ctx context.Context, ingotHome home.Home) error {
	const timeout, pause = 30 * time.Second, 10 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	s.homeLock = flock.New(s.files.Lock())
	for ctx.Err() == nil {
		locked, err := s.homeLock.TryLock()
		if locked || err != nil {
			return err
		}
		if _, err := daemon.StatusOf(ctx, ingotHome); err == nil {
			return fault.WithFix(errors.New("this home's daemon is already running"), "end it with `ingot daemon stop`")
		}
		time.Sleep(pause)
	}
	err := fmt.Errorf("another daemon holds %s and does not answer", s.files.Lock())
	return fault.WithFix(err, "end that `ingot daemon serve` process")
}

// sweep is the only thing that a daemon does if it was launched only to clean up after one that died.
func (s *server) sweep(ctx context.Context, ingotHome home.Home) error {
	if err := s.open(ctx, ingotHome); err != nil {
		return err
	}
	s.files.SpendReserve()
	err := s.janitor.discard(ctx)
	s.buildkit.Close()
	slog.Info("discarded what a dead daemon had left", "error", err)
	return err
}

// start returns once clients can connect.
func (s *server) start(ctx context.Context, ingotHome home.Home) error {
	if err := s.open(ctx, ingotHome); err != nil {
		return err
	}
	var err error
	s.socket, err = listen(s.files)
	return err
}

// serve answers clients until the context ends, and then shuts the daemon down.
func (s *server) serve(ctx context.Context, orphaned <-chan struct{}) error {
	slog.Info("daemon started",
		"build", s.status.Build, "rootless", s.status.Rootless, "snapshotter", s.status.Snapshotter)
	rpc := s.newRPCServer()
	// The daemon before this one may have died with a secret in a step's files.
	s.janitor.wake(0)
	go s.janitor.run(ctx)
	go isolation.ReapOrphans(ctx)
	go s.stopWhenUnreachable(ctx, orphaned)
	served := make(chan error, 1)
	go func() {
		served <- rpc.Serve(s.socket.listener)
		s.stop()
	}()
	<-ctx.Done()

	s.refuseClients()
	// Wait briefly, so that the reply which announces the stop can be sent.
	const replyTime = 100 * time.Millisecond
	forceStop := time.AfterFunc(replyTime, rpc.Stop)
	defer forceStop.Stop()
	go rpc.GracefulStop()
	err := <-served

	s.buildkit.Close()
	s.janitor.discardBeforeStop()
	slog.Info("daemon stopped")
	return err
}

// refuseClients turns away further clients, and removes the socket, so that the next client starts a new daemon.
func (s *server) refuseClients() {
	s.clients.refuseAll()
	s.socket.remove()
}

// stopWhenUnreachable stops a daemon whose home has been deleted, or whose launcher has gone if it is tied to that.
func (s *server) stopWhenUnreachable(ctx context.Context, orphaned <-chan struct{}) {
	const checkInterval = 2 * time.Second
	defer s.stop()
	for s.socket.exists() {
		select {
		case <-ctx.Done():
			return
		case <-orphaned:
			return
		case <-time.After(checkInterval):
		}
	}
}
