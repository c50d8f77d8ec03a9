package stock

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/moby/buildkit/solver/pb"
	"github.com/moby/buildkit/worker/label"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/solve"
	"github.com/ingot-ci/ingot/job"
)

// These scripts run in a service's container. They need nothing but the shell, and never fail, as a command that fails
// would end the whole container.
const (
	// addressScript prints the container's first address that is not on the loopback.
	addressScript = `while read -r a b c; do case "$b $c" in "host LOCAL") ` +
		`case $ip in 127.*) ;; *) echo "$ip"; exit;; esac;; esac; ip=$b; done </proc/net/fib_trie`
	// tablesScript prints what mayKnowRouter reads.
	tablesScript = `for table in route arp; do ` +
		`while read -r line; do echo "$table $line"; done </proc/net/$table; done; echo end`
	// checkScript runs its arguments, and writes to its standard error only if they fail.
	checkScript = `"$@" 2>&1 || echo "exit code $?" >&2`
)

// network implements buildkit.Network. A stock daemon has no gateway of Ingot's that would see connections. With a
// bridge, though, each container has a network namespace, whose tables show whether it has sent anything out. They do
// not show the destination, so every connection is one to job.UnknownHost.
type network struct {
	// life lasts as long as the attempt.
	life context.Context
	job  *sandbox.Job
	// addresses maps the name of each service that has started to its address on the bridge.
	addresses map[string]netip.Addr
	watchers  map[*buildkit.Service]*routerWatcher
	// stepMayHaveConnected is true where a step may have reached the outside since the last call of Connections.
	stepMayHaveConnected bool
}

// watchMode is how a step's prologue watches the step's network.
type watchMode string

const (
	// watchNothing is for a step without a network, or on the machine's own, where all programs count together.
	watchNothing watchMode = "nothing"
	// watchCounters counts the bytes sent. It is for a step without services, all of whose traffic goes to the outside.
	watchCounters watchMode = "counters"
	// watchNeighbours is for a step with services. Whatever leaves the bridge goes through its router, which then
	// appears in the table of neighbours.
	watchNeighbours watchMode = "neighbours"
)

func (n *network) watchMode(workers []gateway.WorkerInfo) watchMode {
	switch {
	case n.job.Spec.Sandbox.NoNetwork || !hasNamespaces(workers):
		return watchNothing
	case len(n.addresses) > 0:
		return watchNeighbours
	default:
		return watchCounters
	}
}

// hasNamespaces reports whether a daemon gives each container a network namespace.
func hasNamespaces(workers []gateway.WorkerInfo) bool {
	if len(workers) == 0 {
		return false
	}
	kind := workers[0].Labels[label.Network]
	return kind == "cni" || kind == "bridge"
}

// noteStepReport takes what a step's prologue has seen of its network.
func (n *network) noteStepReport(report string) {
	if !stayedInside(report) {
		n.stepMayHaveConnected = true
	}
}

// HostLoopback gives the run's own setting, as a stock daemon has none.
func (n *network) HostLoopback() bool { return n.job.HostLoopback }

// ServiceHosts lets a service reach the services that have started before it.
func (n *network) ServiceHosts() []*pb.HostIP {
	var hosts []*pb.HostIP
	for name, address := range n.addresses {
		hosts = append(hosts, &pb.HostIP{Host: name, IP: address.String()})
	}
	return hosts
}

func (n *network) ReadyCommand(check []string) []string {
	return append([]string{"/bin/sh", "-c", checkScript, "ready"}, check...)
}

// ServiceStarted asks the service for its address on the bridge, which BuildKit does not report.
func (n *network) ServiceStarted(ctx context.Context, service *buildkit.Service) error {
	watcher := &routerWatcher{service: service}
	n.watchers[service] = watcher
	go watcher.poll(n.life)

	name := service.Spec.Name
	var output solve.Head
	execErr := service.Exec(ctx, []string{"/bin/sh", "-c", addressScript}, &output)
	if address, err := netip.ParseAddr(output.FirstLine()); err == nil {
		n.addresses[name] = address
		return nil
	}

	// If the service has exited, that is the better explanation, but the exit may not have been reported yet.
	const exitKnownWithin = time.Second
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-service.Exited():
		return sandbox.ExitedEarly(name, service)
	case <-time.After(exitKnownWithin):
		reason := fmt.Sprintf("has not told its address, for which it needs /bin/sh on this host (%v)", execErr)
		return &sandbox.NotReadyError{Service: name, Reason: reason}
	}
}

func (n *network) Connections(ctx context.Context, services []*buildkit.Service) (sandbox.Connections, error) {
	var connections sandbox.Connections
	if n.stepMayHaveConnected {
		connections.BySteps = []job.Host{job.UnknownHost}
	}
	n.stepMayHaveConnected = false

	var looking sync.WaitGroup
	for _, service := range services {
		watcher := n.watchers[service]
		looking.Go(func() { watcher.look(ctx) })
	}
	looking.Wait()
	for _, service := range services {
		if n.watchers[service].mayHaveConnected.Load() {
			connections.ByServices = []job.Host{job.UnknownHost}
		}
	}
	return connections, nil
}

// routerWatcher finds out whether a service has used the bridge's router.
type routerWatcher struct {
	service *buildkit.Service
	// mayHaveConnected is true once the service may have reached the outside.
	mayHaveConnected atomic.Bool
}

// poll checks repeatedly, as a busy kernel forgets a neighbour after a minute.
func (w *routerWatcher) poll(ctx context.Context) {
	const pause = 10 * time.Second
	for !w.mayHaveConnected.Load() {
		select {
		case <-w.service.Exited():
			return
		case <-ctx.Done():
			return
		case <-time.After(pause):
			w.look(ctx)
		}
	}
}

// look sets mayHaveConnected, unless the service's tables show that it has not used its router.
func (w *routerWatcher) look(ctx context.Context) {
	reader, writer := io.Pipe()
	go func() {
		err := w.service.Exec(ctx, []string{"/bin/sh", "-c", tablesScript}, writer)
		_ = writer.CloseWithError(err)
	}()
	tables, err := io.ReadAll(reader)
	if err != nil || mayKnowRouter(string(tables)) {
		w.mayHaveConnected.Store(true)
	}
}
