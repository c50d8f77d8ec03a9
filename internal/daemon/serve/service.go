package serve

import (
	"github.com/containerd/containerd/v2/defaults"
	"github.com/moby/buildkit/util/grpcerrors"
	"google.golang.org/grpc"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/daemon/serve/locks"
	"github.com/ingot-ci/ingot/internal/store/budget"
	"github.com/ingot-ci/ingot/internal/system"
	"github.com/ingot-ci/ingot/job"

	// This registers BuildKit's own codec, which also passes file names that are not UTF-8.
	_ "github.com/moby/buildkit/util/grpcutil/encoding/proto"
)

// newRPCServer returns a server with BuildKit's services and Ingot's. Package daemon documents the methods.
func (s *server) newRPCServer() *grpc.Server {
	rpc := grpc.NewServer(
		// Without these interceptors, BuildKit's errors lose their types.
		grpc.UnaryInterceptor(grpcerrors.UnaryServerInterceptor),
		grpc.StreamInterceptor(grpcerrors.StreamServerInterceptor),
		grpc.MaxRecvMsgSize(2*defaults.DefaultMaxRecvMsgSize),
		grpc.MaxSendMsgSize(defaults.DefaultMaxSendMsgSize),
	)
	s.buildkit.Register(rpc)

	executor := s.buildkit.Executor
	methods := []grpc.StreamDesc{
		daemon.MethodAttach.Handle(s.handleAttach),
		daemon.MethodStatus.Handle(s.handleStatus),
		daemon.MethodStop.Handle(s.handleStop),
		daemon.MethodLock.Handle(locks.NewTable().Hold),
		daemon.MethodWatch.Handle(executor.Watchers.Watch),
		daemon.MethodNetwork.Handle(executor.Networks.Hold),
		daemon.MethodReached.Handle(executor.Networks.Reached),
		daemon.MethodAbandon.Handle(s.handleAbandon),
		daemon.MethodDropLayers.Handle(s.handleDropLayers),
		daemon.MethodDiscard.Handle(s.handleDiscard),
		daemon.MethodTrim.Handle(s.handleTrim),
	}
	rpc.RegisterService(&grpc.ServiceDesc{ServiceName: daemon.ServiceName, Streams: methods}, nil)
	return rpc
}

func (s *server) currentStatus(clients int) daemon.Status {
	status := s.status
	status.Clients = clients
	status.Running = s.buildkit.Executor.Running()
	status.Free, _ = system.FreeSpace(s.files.Dir)
	return status
}

// handleAttach lasts as long as an accepted client stays. When the client has gone, the janitor makes a round.
func (s *server) handleAttach(request daemon.AttachRequest, call daemon.Call[daemon.AttachReply]) error {
	reply := s.clients.admit(request)
	reply.Status = s.currentStatus(reply.Status.Clients)
	if reply.Stopping {
		// The socket is removed before the reply, so that the client does not find this daemon again.
		s.refuseClients()
		defer s.stop()
	}
	s.buildkit.RefreshDevices()
	err := call.Send(reply)
	if !reply.Accepted {
		return err
	}

	s.buildkit.AddClient()
	call.AwaitHangUp()
	s.buildkit.RemoveClient()
	s.clients.leave()

	diskBudget := request.DiskBudget
	if isRemote(request) {
		diskBudget = s.settings.DiskBudget
	}
	s.janitor.wake(diskBudget)
	return err
}

func (s *server) handleStatus(_ daemon.None, call daemon.Call[daemon.Status]) error {
	return call.Send(s.currentStatus(s.clients.count()))
}

func (s *server) handleStop(request daemon.None, call daemon.Call[daemon.Status]) error {
	s.refuseClients()
	defer s.stop()
	return s.handleStatus(request, call)
}

func (s *server) handleAbandon(execution job.Execution, call daemon.Call[daemon.None]) error {
	s.buildkit.Executor.Disposables.Abandon(execution)
	return call.Send(daemon.None{})
}

func (s *server) handleDropLayers(generation string, call daemon.Call[daemon.None]) error {
	s.buildkit.Executor.Disposables.DropLayers(generation)
	return call.Send(daemon.None{})
}

func (s *server) handleDiscard(_ daemon.None, call daemon.Call[daemon.None]) error {
	if err := s.janitor.discard(call.Context()); err != nil {
		return err
	}
	return call.Send(daemon.None{})
}

func (s *server) handleTrim(policy budget.Policy, call daemon.Call[budget.Report]) error {
	report, err := s.janitor.trim(call.Context(), policy)
	if err != nil {
		return err
	}
	return call.Send(report)
}
