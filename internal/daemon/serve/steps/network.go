package steps

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"slices"
	"sync"

	"github.com/moby/buildkit/executor"
	"github.com/moby/buildkit/solver/pb"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/daemon/jobnet"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

var errNetworkGone = errors.New("the job's network is gone")

// Networks holds the networks of the jobs that are running. A container names its job's network by a token among its
// extra hosts; see daemon.NetworkReply.
type Networks struct {
	settings daemon.Settings

	mu        sync.Mutex
	lastToken netip.Addr
	byToken   map[netip.Addr]*jobNetwork
}

func newNetworks(settings daemon.Settings) *Networks {
	return &Networks{
		settings:  settings,
		lastToken: stepcall.NetworkTokens.Addr(),
		byToken:   map[netip.Addr]*jobNetwork{},
	}
}

// jobNetwork is the network of one job.
type jobNetwork struct {
	request daemon.NetworkRequest
	// own is nil if the machine cannot give the job a network of its own. The job then uses the host's.
	own *jobnet.Network
	// resolvConf is the path of the file that the containers in own get as /etc/resolv.conf.
	resolvConf string
	// approvals is used only if the request asks for them.
	approvals *approvals
	// containers keeps the namespaces open while a container may still enter one.
	containers sync.WaitGroup
}

// Hold handles daemon.MethodNetwork. It creates a job's network, and keeps it until the client has hung up and the
// last container has left.
func (n *Networks) Hold(request daemon.NetworkRequest, call daemon.Call[daemon.NetworkReply]) error {
	if request.HostDecides {
		request = n.withHostSettings(request)
	}
	reply := daemon.NetworkReply{HostLoopback: request.HostLoopback}
	network := &jobNetwork{request: request, approvals: newApprovals(call)}
	policy := policyFor(request)
	if request.AsksApproval {
		policy.Approve = network.approvals.await
	}

	own, err := jobnet.New(policy, request.Services)
	if err != nil {
		reply.Shared = err.Error()
	} else {
		defer own.Close()
		network.own = own
		network.resolvConf, err = writeResolvConf(own)
		if err != nil {
			return err
		}
		defer os.Remove(network.resolvConf)
	}

	reply.Token = n.add(network)
	err = call.Send(reply)
	network.approvals.receiveUntilHangUp()
	n.remove(reply.Token)
	network.containers.Wait()
	return err
}

// withHostSettings replaces what a request says about the host's loopback and proxies with the daemon's own settings.
func (n *Networks) withHostSettings(request daemon.NetworkRequest) daemon.NetworkRequest {
	replaced := daemon.NetworkRequest{
		Services:     request.Services,
		Outbound:     request.Outbound,
		AsksApproval: request.AsksApproval,
		HostLoopback: n.settings.HostLoopback,
	}
	n.settings.Proxies.AddTo(&replaced)
	return replaced
}

func policyFor(request daemon.NetworkRequest) jobnet.Policy {
	policy := jobnet.Policy{
		Outbound:     request.Outbound,
		HostLoopback: request.HostLoopback,
		HostPorts:    request.HostPorts,
	}
	for _, proxy := range request.Proxies {
		policy.Proxies = append(policy.Proxies, jobnet.Endpoint(proxy))
	}
	return policy
}

// writeResolvConf writes a network's resolv.conf to a temporary file, and returns the file's path.
func writeResolvConf(network *jobnet.Network) (string, error) {
	content, err := network.ResolvConf()
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp("", "resolv")
	if err != nil {
		return "", err
	}
	defer file.Close()
	if _, err := file.Write(content); err != nil {
		return "", err
	}
	if err := file.Chmod(0o644); err != nil {
		return "", err
	}
	return file.Name(), file.Close()
}

// add registers a network under a new token.
func (n *Networks) add(network *jobNetwork) (token netip.Addr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lastToken = n.lastToken.Next()
	n.byToken[n.lastToken] = network
	return n.lastToken
}

func (n *Networks) remove(token netip.Addr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.byToken, token)
}

// Reached handles daemon.MethodReached. It reports what a job has connected to since the job last asked.
func (n *Networks) Reached(token netip.Addr, call daemon.Call[daemon.Reached]) error {
	n.mu.Lock()
	network := n.byToken[token]
	n.mu.Unlock()
	switch {
	case network == nil:
		return errNetworkGone
	case network.own == nil:
		// On the host's network, the job's connections pass no gateway that could record them.
		return call.Send(daemon.Reached{BySteps: []job.Host{job.UnknownHost}})
	}
	// The client asks when a step has ended, and the next step may allow other hosts.
	network.approvals.expire()
	return call.Send(daemon.Reached(network.own.Reached()))
}

// join puts a container into the network whose token is among its extra hosts. It replaces those hosts with the
// network's own, and returns a context through which the NetworkProvider finds the container's namespace. The caller
// must call leave when the container has ended.
func (n *Networks) join(ctx context.Context, meta *executor.Meta) (joined context.Context, leave func(), err error) {
	token, hasNetwork := networkToken(meta)
	meta.ExtraHosts = nil
	if !hasNetwork {
		return ctx, func() {}, nil
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	network := n.byToken[token]
	if network == nil {
		return nil, nil, errNetworkGone
	}
	network.containers.Add(1)
	meta.Env = executor.ReplaceEnv(network.request.Env, meta.Env)

	if network.own == nil {
		meta.NetMode = pb.NetMode_HOST
		meta.ExtraHosts = []executor.HostIP{{Host: stepcall.HostName, IP: []byte{127, 0, 0, 1}}}
		return ctx, network.containers.Done, nil
	}
	meta.ExtraHosts = network.hosts()
	return context.WithValue(ctx, namespaceKey{}, network.namespaceFor(meta.Hostname)), network.containers.Done, nil
}

// networkToken returns the last token among a container's extra hosts, and whether the container is to join a network.
func networkToken(meta *executor.Meta) (token netip.Addr, hasNetwork bool) {
	for _, host := range meta.ExtraHosts {
		address, _ := netip.AddrFromSlice(host.IP)
		if stepcall.NetworkTokens.Contains(address.Unmap()) {
			token = address.Unmap()
		}
	}
	return token, token.IsValid() && token != stepcall.NetworkTokens.Addr() && meta.NetMode != pb.NetMode_NONE
}

// hosts returns the entries of /etc/hosts for a job that has a network of its own.
func (n *jobNetwork) hosts() []executor.HostIP {
	hosts := []executor.HostIP{{Host: stepcall.HostName, IP: jobnet.Gateway.AsSlice()}}
	for _, service := range n.request.Services {
		hosts = append(hosts, executor.HostIP{Host: service, IP: n.own.Address(service).AsSlice()})
	}
	return hosts
}

// namespaceFor returns the namespace of the service with a host name, or that of the steps for any other name.
func (n *jobNetwork) namespaceFor(hostname string) jobNamespace {
	service := ""
	if slices.Contains(n.request.Services, hostname) {
		service = hostname
	}
	return jobNamespace{path: n.own.Namespace(service), resolvConf: n.resolvConf}
}
