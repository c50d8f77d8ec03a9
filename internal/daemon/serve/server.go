// Package serve is the daemon: BuildKit, with Ingot's own service beside it.
package serve

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"github.com/containerd/containerd/v2/defaults"
	"github.com/gofrs/flock"
	"github.com/moby/buildkit/util/grpcerrors"
	"github.com/moby/sys/userns"
	"github.com/sirupsen/logrus"
	"google.golang.org/grpc"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/internal/system"
	"github.com/ingot-ci/ingot/internal/system/headroom"
	"github.com/ingot-ci/ingot/internal/system/version"
	"github.com/ingot-ci/ingot/job"

	// BuildKit's own codec, which also passes file names that are not UTF-8.
	_ "github.com/moby/buildkit/util/grpcutil/encoding/proto"
)

type server struct {
	files    daemon.Files
	settings daemon.Settings
	lock     *flock.Flock
	listener *net.UnixListener
	socket   os.FileInfo
	buildkit *buildKit
	janitor  *janitor
	locks    locks
	stop     context.CancelFunc

	mu       sync.Mutex
	status   daemon.Status
	stopping bool
}

// Run is the daemon's process, from its launch to its end.
func Run(ctx context.Context, h home.Home, launched *daemon.Launched) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s := &server{files: daemon.FilesOf(h), stop: stop, settings: launched.Settings, status: daemon.Status{
		Offer:   launched.Settings.Offer,
		Version: version.Release(), Build: version.Build(), Started: time.Now(), Rootless: userns.RunningInUserNS(),
	}}
	headroom.Drop()
	output := &rotatingLog{name: s.files.Log(), stream: os.Stderr}
	logrus.SetOutput(output)
	log.SetOutput(output)
	err := s.open(ctx, h)
	if err == nil && s.settings.SweepOnly {
		err = s.sweep(ctx)
	}
	launched.Report(err)
	if err != nil || s.settings.SweepOnly {
		return err
	}
	slog.Info("daemon started", "build", s.status.Build, "rootless", s.status.Rootless, "snapshotter",
		s.status.Snapshotter)

	rpc := s.newRPCServer()
	// The daemon before this one may have died with a secret in a step's files.
	s.janitor.wake(0)
	go s.janitor.run(ctx)
	go reapOrphans(ctx)
	go s.stopWhenUnreachable(ctx, launched.Orphaned)
	served := make(chan error, 1)
	go func() {
		served <- rpc.Serve(s.listener)
		stop()
	}()
	<-ctx.Done()

	s.refuseClients()
	// The reply that announced the stop gets a moment to leave.
	timer := time.AfterFunc(100*time.Millisecond, rpc.Stop)
	defer timer.Stop()
	go rpc.GracefulStop()
	err = <-served
	s.buildkit.close()
	s.janitor.discardBeforeStop()
	slog.Info("daemon stopped")
	return err
}

// takeLock waits for a daemon that is stopping, or was killed. One that turns
// out to be starting, as its launcher was killed, keeps the home.
func (s *server) takeLock(ctx context.Context, h home.Home) error {
	waiting, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	s.lock = flock.New(s.files.Lock())
	for ; waiting.Err() == nil; time.Sleep(10 * time.Millisecond) {
		if locked, err := s.lock.TryLock(); locked || err != nil {
			return err
		}
		if _, err := daemon.StatusOf(waiting, h); err == nil {
			return fault.WithFix(errors.New("this home's daemon is already running"), "end it with `ingot daemon stop`")
		}
	}
	return fault.WithFix(fmt.Errorf("another daemon holds %s and does not answer", s.files.Lock()),
		"end that `ingot daemon serve` process")
}

func (s *server) open(ctx context.Context, h home.Home) error {
	if err := s.takeLock(ctx, h); err != nil {
		return err
	}
	store, err := cas.Open(h.Store())
	if err != nil {
		return err
	}
	if err := isolate(s.files, s.status.Rootless); err != nil {
		return err
	}
	s.buildkit, err = openBuildKit(ctx, s.files, store, s.settings, s.status.Rootless)
	if err != nil {
		return err
	}
	volumeListOf(s.files).mendAll()
	s.status.Snapshotter = s.buildkit.snapshotter
	s.status.BuildKit = version.BuildKit()
	s.status.Runtime, _, _ = daemon.RuncVersion(ctx)
	s.janitor = newJanitor(s.files, store, s.buildkit)
	if s.settings.SweepOnly {
		return nil
	}

	if err := os.RemoveAll(s.files.Socket()); err != nil {
		return err
	}
	return s.files.WithSocket(func(path string) (err error) {
		s.listener, err = net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
		if err != nil {
			return err
		}
		// The short path is not valid by then.
		s.listener.SetUnlinkOnClose(false)
		s.socket, err = os.Stat(path)
		if err != nil {
			return err
		}
		return os.Chmod(path, 0o600)
	})
}

func (s *server) newRPCServer() *grpc.Server {
	rpc := grpc.NewServer(
		// Without these, BuildKit's errors lose their types.
		grpc.UnaryInterceptor(grpcerrors.UnaryServerInterceptor),
		grpc.StreamInterceptor(grpcerrors.StreamServerInterceptor),
		grpc.MaxRecvMsgSize(2*defaults.DefaultMaxRecvMsgSize),
		grpc.MaxSendMsgSize(defaults.DefaultMaxSendMsgSize),
	)
	s.buildkit.controller.Register(rpc)
	rpc.RegisterService(&grpc.ServiceDesc{ServiceName: daemon.ServiceName, Streams: []grpc.StreamDesc{
		daemon.MethodAttach.Handle(s.attach),
		daemon.MethodStatus.Handle(s.describe),
		daemon.MethodStop.Handle(func(_ daemon.None, call daemon.Call[daemon.Status]) error {
			defer s.stop()
			s.refuseClients()
			return s.describe(daemon.None{}, call)
		}),
		daemon.MethodLock.Handle(s.locks.hold),
		daemon.MethodWatch.Handle(s.buildkit.executor.watchers.watch),
		daemon.MethodNetwork.Handle(s.buildkit.executor.networks.hold),
		daemon.MethodReached.Handle(s.buildkit.executor.networks.reached),
		daemon.MethodAbandon.Handle(func(execution job.Execution, call daemon.Call[daemon.None]) error {
			s.buildkit.executor.abandon(execution)
			return call.Send(daemon.None{})
		}),
		daemon.MethodDropLayers.Handle(func(generation string, call daemon.Call[daemon.None]) error {
			s.buildkit.executor.layers.drop(generation)
			return call.Send(daemon.None{})
		}),
		daemon.MethodDiscard.Handle(s.janitor.handleDiscard),
		daemon.MethodTrim.Handle(s.janitor.handleTrim),
	}}, nil)
	return rpc
}

func (s *server) describe(_ daemon.None, call daemon.Call[daemon.Status]) error {
	s.mu.Lock()
	status := s.currentStatus()
	s.mu.Unlock()
	return call.Send(status)
}

func (s *server) currentStatus() daemon.Status {
	status := s.status
	status.Running = int(s.buildkit.executor.running.Load())
	status.Free, _ = system.FreeSpace(s.files.Dir)
	return status
}

func (s *server) attach(request daemon.AttachRequest, call daemon.Call[daemon.AttachReply]) error {
	s.mu.Lock()
	remote := request.Protocol != 0
	if remote {
		request.DiskBudget = s.settings.DiskBudget
	}
	reply := daemon.AttachReply{
		Status:   s.currentStatus(),
		Accepted: !s.stopping && (request.Build == s.status.Build || request.Protocol == daemon.Protocol),
	}
	if reply.Accepted {
		s.status.Clients++
	} else if s.status.Clients == 0 && !remote {
		s.stopping = true
	}
	reply.Stopping = s.stopping
	s.mu.Unlock()

	if reply.Stopping {
		defer s.stop()
		s.refuseClients()
	}
	// A malformed description shows when a job asks for its device.
	_ = s.buildkit.devices.Refresh()
	err := call.Send(reply)
	if reply.Accepted {
		s.buildkit.durability.enter()
		call.AwaitHangUp()
		s.buildkit.durability.leave()
		s.mu.Lock()
		s.status.Clients--
		s.mu.Unlock()
		s.janitor.wake(request.DiskBudget)
	}
	return err
}

// refuseClients removes the socket, so that the next client starts a new daemon.
func (s *server) refuseClients() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopping = true
	if s.ownsSocket() {
		_ = os.Remove(s.files.Socket())
	}
}

// ownsSocket is false once the home was deleted, even if it has been made anew.
func (s *server) ownsSocket() bool {
	current, err := os.Stat(s.files.Socket())
	return err == nil && os.SameFile(s.socket, current)
}

// stopWhenUnreachable ends a daemon whose home was deleted, or whose launcher is gone.
func (s *server) stopWhenUnreachable(ctx context.Context, orphaned <-chan struct{}) {
	defer s.stop()
	for s.ownsSocket() {
		select {
		case <-ctx.Done():
			return
		case <-orphaned:
			return
		case <-time.After(2 * time.Second):
		}
	}
}
