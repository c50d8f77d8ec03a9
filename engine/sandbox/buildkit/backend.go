package buildkit

import (
	"context"
	"net/netip"

	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/moby/buildkit/session/secrets"
	"github.com/moby/buildkit/solver/pb"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/cachemount"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/imagebuild"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/translate"
)

// Backend holds everything that differs between kinds of BuildKit daemon. It is safe for concurrent use.
type Backend interface {
	cachemount.Backend
	imagebuild.Backend
	// NewDriver prepares one attempt at a job, before its session opens. The context lasts as long as the attempt.
	NewDriver(ctx context.Context, j *sandbox.Job, reporter sandbox.Reporter) (Driver, error)
}

// Driver is a Backend's part in one attempt.
type Driver interface {
	Executor
	Network
	// Attach is called when the attempt's session has opened, and detach before the session closes.
	Attach(gw gateway.Client) (detach func(), err error)
	// Close is called after the session has closed.
	Close()
}

// Executor runs the scripts of one attempt. It must refuse BuildKit any execution but the one in progress, with
// buildkiterr.ErrNotAllowed. Reusing a step relies on that: solving an old execution again either finds its filesystem
// or fails, and never runs it a second time.
type Executor interface {
	// Lowering returns what the attempt's LLB must contain for this kind of daemon.
	Lowering() Lowering
	// SecretStore answers BuildKit's requests for the secrets that Lowering has added. It is asked before the job's own
	// secrets, from any goroutine.
	secrets.SecretStore
	// Execute allows the process's execution, calls its Solve, and passes each report on it to its Handle.
	Execute(p *Process) error
	// Interact is like Execute for a shell, and returns its exit code. It may return a *sandbox.NoShellError instead.
	Interact(ctx context.Context, shell Shell) (code int, err error)
}

// Lowering holds what a step's LLB and its request to the daemon need for one kind of daemon.
type Lowering struct {
	// Network is the placeholder address by which a container asks Ingot's daemon to join the job's network; see
	// daemon.NetworkReply.Token. It is zero if the job has no such network.
	Network netip.Addr
	// Stock is set for a stock daemon.
	Stock *translate.Stock
}

// Shell is an interactive execution.
type Shell struct {
	// Request announces the shell's execution to the daemon, in the same way as a step's.
	Request daemon.WatchRequest
	// OpenTerminal must be called before Solve. The caller closes the session.
	OpenTerminal func() (*sandbox.TerminalSession, error)
	// Solve has BuildKit execute the shell, and returns when it has exited.
	Solve func() error
	// Started must be called once the shell runs.
	Started func()
}

// Network connects the containers of one attempt, and reports their connections to the outside.
type Network interface {
	// HostLoopback reports whether the job may reach the loopback of its machine.
	HostLoopback() bool
	// ServiceHosts returns the extra hosts with which a service's container joins the network.
	ServiceHosts() []*pb.HostIP
	// ServiceStarted makes a service reachable by its name. It may return a *sandbox.NotReadyError.
	ServiceStarted(ctx context.Context, service *Service) error
	// ReadyCommand returns the command to run in a service's container for a readiness check. The check fails if the
	// command does, or if it writes to its standard error.
	ReadyCommand(check []string) []string
	// Connections is as in sandbox.Attempt, for a job that has a network. It is given the services that are running.
	Connections(ctx context.Context, services []*Service) (sandbox.Connections, error)
}
