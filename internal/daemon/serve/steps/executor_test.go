package steps

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/moby/buildkit/client"
	"github.com/moby/buildkit/executor"
	resources "github.com/moby/buildkit/executor/resources/types"
	gateway "github.com/moby/buildkit/frontend/gateway/pb"
	"github.com/moby/buildkit/solver/pb"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/daemon/buildkiterr"
	"github.com/ingot-ci/ingot/internal/daemon/serve/calltest"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// program stands in for a container. It gets its process, and the daemon's path of its /dev/ingot.
type program func(process executor.ProcessInfo, exports string) error

func succeed(executor.ProcessInfo, string) error { return nil }

// Run implements executor.Executor.
func (p program) Run(
	_ context.Context, _ string, _ executor.Mount, mounts []executor.Mount, process executor.ProcessInfo,
	_ chan<- struct{},
) (resources.Recorder, error) {
	var exports exportsFolder
	if len(mounts) > 0 {
		exports = mounts[0].Src.(exportsFolder)
	}
	return nil, p(process, string(exports))
}

// Exec implements executor.Executor.
func (p program) Exec(_ context.Context, _ string, process executor.ProcessInfo) error {
	return p(process, "")
}

func newTestExecutor(t *testing.T, container program) *Executor {
	return NewExecutor(container, "true", daemon.Files{Dir: t.TempDir()}, daemon.Settings{})
}

func stepArgs(execution job.Execution) []string {
	return stepcall.Call{Execution: execution}.Args("wrapper\n", []string{"script"})
}

func snapshotOf(execution job.Execution) *client.UsageInfo {
	return &client.UsageInfo{Description: stepcall.DescriptionPrefix + strings.Join(stepArgs(execution), " ")}
}

// watch allows an execution, and returns once the executor knows of that.
func watch(t *testing.T, steps *Executor, request daemon.WatchRequest) *calltest.Call[daemon.StepReport] {
	call := calltest.Start(t.Context(), steps.Watchers.Watch, request)
	<-call.Replies
	return call
}

// solve runs a step as BuildKit would.
func solve(t *testing.T, steps *Executor, execution job.Execution) error {
	process := executor.ProcessInfo{Meta: executor.Meta{Args: stepArgs(execution), Env: []string{"A=from the LLB"}}}
	_, err := steps.Run(t.Context(), "", executor.Mount{}, nil, process, nil)
	return err
}

// collect returns the output and the exit that a call has been sent.
func collect(call *calltest.Call[daemon.StepReport]) (output string, exit *daemon.Exit) {
	for len(call.Replies) > 0 {
		report := <-call.Replies
		output += string(report.Output)
		exit = report.Exit
	}
	return output, exit
}

func TestAStepRunsOnlyOnceAndOnlyWhileItIsWatched(t *testing.T) {
	runs := 0
	steps := newTestExecutor(t, func(executor.ProcessInfo, string) error {
		runs++
		return nil
	})
	watch(t, steps, daemon.WatchRequest{Execution: "watched"})
	watch(t, steps, daemon.WatchRequest{Execution: "given-up"}).HangUp()

	if err := solve(t, steps, "watched"); err != nil {
		t.Fatal(err)
	}
	for _, execution := range []job.Execution{"watched", "given-up", "unknown"} {
		if err := solve(t, steps, execution); !errors.Is(err, buildkiterr.ErrNotAllowed) {
			t.Errorf("%s: got %v", execution, err)
		}
	}
	if runs != 1 {
		t.Errorf("%d containers ran", runs)
	}
}

func TestAStepExchangesVariablesAndOutputWithItsClient(t *testing.T) {
	steps := newTestExecutor(t, func(process executor.ProcessInfo, exports string) error {
		_, _ = io.WriteString(process.Stderr, process.Meta.Env[0])
		// A link in the place of an export must not be followed.
		return errors.Join(
			os.WriteFile(filepath.Join(exports, envFile), []byte("B=1"), 0o666),
			os.Remove(filepath.Join(exports, outputFile)),
			os.Symlink(envFile, filepath.Join(exports, outputFile)),
		)
	})
	call := watch(t, steps, daemon.WatchRequest{Execution: "step", Env: []string{"A=from the client"}})
	if err := solve(t, steps, "step"); err != nil {
		t.Fatal(err)
	}
	output, exit := collect(call)
	if output != "A=from the client" || string(exit.Env) != "B=1" || exit.Outputs != nil {
		t.Errorf("got %q and %+v", output, exit)
	}
}

func TestHowAStepEnds(t *testing.T) {
	errRunc := errors.New("runc has failed")
	for name, test := range map[string]struct {
		containerErr error
		// wantExit is nil if BuildKit is to get an error.
		wantExit       *daemon.Exit
		wantDisposable bool
	}{
		"passes": {nil, &daemon.Exit{}, false},
		"fails":  {&gateway.ExitError{ExitCode: 3}, &daemon.Exit{Code: 3}, true},
		"runs out of memory": {
			&gateway.ExitError{ExitCode: 137, Err: syscall.ENOMEM}, &daemon.Exit{Code: 137, OutOfMemory: true}, true,
		},
		"cannot start":      {&gateway.ExitError{ExitCode: gateway.UnknownExitStatus, Err: errRunc}, nil, false},
		"cannot be mounted": {errRunc, nil, false},
	} {
		t.Run(name, func(t *testing.T) {
			steps := newTestExecutor(t, func(executor.ProcessInfo, string) error { return test.containerErr })
			call := watch(t, steps, daemon.WatchRequest{Execution: "step"})
			err := solve(t, steps, "step")
			_, exit := collect(call)

			if (err != nil) != (test.wantExit == nil) || (exit == nil) != (test.wantExit == nil) {
				t.Fatalf("BuildKit gets %v, and the client %+v", err, exit)
			}
			if exit != nil && (exit.Code != test.wantExit.Code || exit.OutOfMemory != test.wantExit.OutOfMemory) {
				t.Errorf("got %+v, want %+v", exit, test.wantExit)
			}
			if got := steps.Disposables.Contains(snapshotOf("step")); got != test.wantDisposable {
				t.Errorf("its filesystem is disposable: %t", got)
			}
		})
	}
}

func TestTheWrapperHearsOfACancellationThatCameFirst(t *testing.T) {
	message := make([]byte, len("step\n"))
	steps := newTestExecutor(t, func(_ executor.ProcessInfo, exports string) error {
		pipe, err := os.Open(filepath.Join(exports, cancelPipe))
		if err != nil {
			return err
		}
		defer pipe.Close()
		_, err = io.ReadFull(pipe, message)
		return err
	})
	watch(t, steps, daemon.WatchRequest{Execution: "step"}).Inputs <- daemon.Input{Cancel: true}
	if err := solve(t, steps, "step"); err != nil || string(message) != "step\n" {
		t.Errorf("the wrapper read %q: %v", message, err)
	}
}

func TestAnAbandonedStepIsRememberedWhileBuildKitMayHaveIt(t *testing.T) {
	disposables := newDisposables()
	disposables.Abandon("listed")
	disposables.Abandon("gone")
	listing := []*client.UsageInfo{snapshotOf("listed")}

	disposables.ForgetMissing(listing, time.Now())
	if !disposables.Contains(snapshotOf("gone")) {
		t.Error("a step is forgotten that BuildKit may not have listed yet")
	}
	disposables.ForgetMissing(listing, time.Now().Add(2*listingDelay))
	if disposables.Contains(snapshotOf("gone")) || !disposables.Contains(snapshotOf("listed")) {
		t.Errorf("it remembers %v", disposables.abandoned)
	}
}

func TestAContainerJoinsOnlyANetworkThatExists(t *testing.T) {
	networks := newTestExecutor(t, succeed).Networks
	// This job has no network of its own, which would need root.
	token := networks.add(&jobNetwork{request: daemon.NetworkRequest{Env: []string{"HTTP_PROXY=job", "NO_PROXY=job"}}})
	withToken := func(token netip.Addr) *executor.Meta {
		return &executor.Meta{Env: []string{"NO_PROXY=step"}, ExtraHosts: []executor.HostIP{{IP: token.AsSlice()}}}
	}

	joined := withToken(token)
	if _, _, err := networks.join(t.Context(), joined); err != nil || joined.NetMode != pb.NetMode_HOST {
		t.Errorf("got %+v, %v", joined, err)
	}
	if !slices.Equal(joined.Env, []string{"HTTP_PROXY=job", "NO_PROXY=step"}) {
		t.Errorf("the variables are %q", joined.Env)
	}

	offline := withToken(token)
	offline.NetMode = pb.NetMode_NONE
	if _, _, err := networks.join(t.Context(), offline); err != nil || offline.NetMode != pb.NetMode_NONE {
		t.Errorf("a container that asks for no network gets %+v, %v", offline, err)
	}

	networks.remove(token)
	if _, _, err := networks.join(t.Context(), withToken(token)); !errors.Is(err, errNetworkGone) {
		t.Errorf("after the job's end, the error is %v", err)
	}
}

func TestARemoteClientCannotOpenTheHostsLoopback(t *testing.T) {
	got := newNetworks(daemon.Settings{}).withHostSettings(daemon.NetworkRequest{
		Outbound:     true,
		HostLoopback: true,
		HostPorts:    []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:3128")},
	})
	if !got.Outbound || got.HostLoopback || got.HostPorts != nil {
		t.Errorf("got %+v", got)
	}
}
