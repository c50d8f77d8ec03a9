package daemon

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// standIn serves some methods on the socket of a new home, in place of a daemon.
func standIn(t *testing.T, methods ...grpc.StreamDesc) (home.Home, *grpc.Server) {
	ingotHome := home.Home{Dir: t.TempDir()}
	files := FilesOf(ingotHome)
	must(t, files.Create())
	server := grpc.NewServer()
	server.RegisterService(&grpc.ServiceDesc{ServiceName: ServiceName, Streams: methods}, nil)
	t.Cleanup(server.Stop)

	must(t, files.WithSocket(func(path string) error {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
		if err != nil {
			return err
		}
		listener.SetUnlinkOnClose(false)
		go func() { _ = server.Serve(listener) }()
		return nil
	}))
	return ingotHome, server
}

// attachMethod answers each client with what decide returns.
func attachMethod(decide func() AttachReply) grpc.StreamDesc {
	return MethodAttach.Handle(func(_ AttachRequest, call Call[AttachReply]) error {
		if err := call.Send(decide()); err != nil {
			return err
		}
		call.AwaitHangUp()
		return nil
	})
}

// connectToStandIn returns a client of a stand-in that accepts it, and has the methods.
func connectToStandIn(t *testing.T, methods ...grpc.StreamDesc) (*Client, *grpc.Server) {
	accept := attachMethod(func() AttachReply { return AttachReply{Accepted: true} })
	ingotHome, server := standIn(t, append(methods, accept)...)
	client, err := Connect(t.Context(), Options{Home: ingotHome})
	must(t, err)
	t.Cleanup(client.Close)
	return client, server
}

func TestConnectWaitsForABusyDaemonOfAnotherBuild(t *testing.T) {
	ingotHome, _ := standIn(t, attachMethod(func() AttachReply { return AttachReply{Status: Status{Version: "0.1"}} }))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	notice := ""
	_, err := Connect(ctx, Options{Home: ingotHome, Notice: func(message string) {
		notice = message
		cancel()
	}})
	if !errors.Is(err, context.Canceled) || !strings.Contains(notice, "waiting for the daemon of ingot 0.1") {
		t.Errorf("got %v, after the notice %q", err, notice)
	}
}

func TestConnectGivesUpOnDaemonsThatKeepStopping(t *testing.T) {
	// The stand-in keeps its socket, so each start finds a daemon there and launches none.
	var tries atomic.Int32
	ingotHome, _ := standIn(t, attachMethod(func() AttachReply {
		tries.Add(1)
		return AttachReply{Stopping: true}
	}))
	_, err := Connect(t.Context(), Options{Home: ingotHome})
	if !errors.Is(err, ErrNotRunning) || tries.Load() != maxStarts+1 {
		t.Errorf("got %v after %d tries", err, tries.Load())
	}
}

func TestStatusNamesTheDaemonsProcess(t *testing.T) {
	describe := MethodStatus.Handle(func(_ None, call Call[Status]) error { return call.Send(Status{PID: 1}) })
	ingotHome, server := standIn(t, describe)
	if status, err := StatusOf(t.Context(), ingotHome); err != nil || status.PID != os.Getpid() {
		t.Errorf("got %+v, %v", status, err)
	}

	server.Stop()
	if _, err := StatusOf(t.Context(), ingotHome); !errors.Is(err, ErrNotRunning) {
		t.Errorf("for a socket that a dead daemon has left, the error is %v", err)
	}
}

func TestDialTellsTheKindsOfDaemonApart(t *testing.T) {
	dial := func(methods ...grpc.StreamDesc) (*Client, error) {
		ingotHome, _ := standIn(t, methods...)
		client, err := Dial(t.Context(), FilesOf(ingotHome).dial, nil, "lab")
		if err == nil {
			t.Cleanup(client.Close)
		}
		return client, err
	}

	stock, err := dial()
	if err != nil || !stock.Stock || stock.Ping(t.Context(), time.Minute) != nil {
		t.Errorf("a daemon without Ingot's service is not used as a stock one: %v", err)
	}
	own, err := dial(attachMethod(func() AttachReply { return AttachReply{Accepted: true} }))
	if err != nil || own.Stock || !own.Remote {
		t.Errorf("Ingot's daemon is not used as a remote one: %v", err)
	}
	_, err = dial(attachMethod(func() AttachReply { return AttachReply{} }))
	if err == nil || !strings.Contains(err.Error(), "another protocol") {
		t.Errorf("a refusal gives %v", err)
	}
}

func TestTheDeathOfTheDaemonExplainsAnyError(t *testing.T) {
	client, server := connectToStandIn(t)
	errCall := errors.New("a call has failed")
	if err := client.Explain(t.Context(), errCall); !errors.Is(err, errCall) {
		t.Errorf("while the daemon lives, the error becomes %v", err)
	}
	server.Stop()
	if err := client.Explain(t.Context(), errCall); !errors.Is(err, ErrGone) {
		t.Errorf("after its death, the error becomes %v", err)
	}
}

func TestALockIsReleasedByTheTimeThatReleaseReturns(t *testing.T) {
	var isHeld atomic.Bool
	client, _ := connectToStandIn(t, MethodLock.Handle(func(_ LockRequest, call Call[LockReply]) error {
		_ = call.Send(LockReply{Waiting: true, Holder: cas.Holder{Job: "other"}})
		isHeld.Store(true)
		defer isHeld.Store(false)
		_ = call.Send(LockReply{Slot: 2})
		call.AwaitHangUp()
		return nil
	}))

	waitedFor := ""
	lock, err := client.Lock(t.Context(), LockRequest{Name: "lock"}, cas.Claim{
		Waiting: func(holder cas.Holder) { waitedFor = holder.Job },
	})
	must(t, err)
	if waitedFor != "other" || lock.Slot != 2 || !isHeld.Load() {
		t.Errorf("got %+v, after waiting for %q", lock, waitedFor)
	}
	lock.Release()
	if isHeld.Load() {
		t.Error("the daemon still holds the lock")
	}
}

func TestAFailureToHandleAReportKillsTheStep(t *testing.T) {
	killed := make(chan struct{})
	client, _ := connectToStandIn(t, MethodWatch.Handle(func(_ WatchRequest, call Call[StepReport]) error {
		defer close(killed)
		_ = call.Send(StepReport{})
		_ = call.Send(StepReport{Output: []byte("output")})
		call.AwaitHangUp()
		return nil
	}))

	errLogFull := errors.New("the log is full")
	handle := func(StepReport) error { return errLogFull }
	solve := func() error {
		<-killed
		return errors.New("the step was killed")
	}
	if err := client.Watch(t.Context(), WatchRequest{}, nil, handle, solve); !errors.Is(err, errLogFull) {
		t.Errorf("got %v", err)
	}
}
