package serve

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"slices"
	"sync"

	"github.com/moby/buildkit/executor"
	resources "github.com/moby/buildkit/executor/resources/types"
	"github.com/moby/buildkit/solver/pb"
	"github.com/moby/buildkit/util/network"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/daemon/jobnet"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// networks holds the networks of the jobs that are running.
type networks struct {
	settings daemon.Settings
	mu       sync.Mutex
	last     netip.Addr
	byToken  map[netip.Addr]*jobNetwork
}

type jobNetwork struct {
	request daemon.NetworkRequest
	// own is nil where the job has the host's network.
	own        *jobnet.Network
	resolvConf string
	// members keeps the namespaces open while a container may still enter one.
	members sync.WaitGroup
}

func (n *networks) hold(request daemon.NetworkRequest, call daemon.Call[daemon.NetworkReply]) error {
	var reply daemon.NetworkReply
	if request.HostDecides {
		request = daemon.NetworkRequest{
			Services:     request.Services,
			Outbound:     request.Outbound,
			HostLoopback: n.settings.HostLoopback,
		}
		n.settings.Proxies.AddTo(&request)
	}
	reply.HostLoopback = request.HostLoopback
	j := &jobNetwork{request: request}
	policy := jobnet.Policy{
		Outbound:     request.Outbound,
		HostLoopback: request.HostLoopback,
		HostPorts:    request.HostPorts,
	}
	for _, proxy := range request.Proxies {
		policy.Proxies = append(policy.Proxies, jobnet.Endpoint(proxy))
	}
	own, err := jobnet.New(policy, request.Services)
	if err != nil {
		reply.Shared = err.Error()
	} else {
		defer own.Close()
		j.resolvConf, err = writeResolvConf(own)
		if err != nil {
			return err
		}
		defer os.Remove(j.resolvConf)
		j.own = own
	}

	n.mu.Lock()
	if n.byToken == nil {
		n.byToken = map[netip.Addr]*jobNetwork{}
		n.last = stepcall.NetworkTokens.Addr()
	}
	n.last = n.last.Next()
	reply.Token = n.last
	n.byToken[reply.Token] = j
	n.mu.Unlock()

	err = call.Send(reply)
	call.AwaitHangUp()
	n.mu.Lock()
	delete(n.byToken, reply.Token)
	n.mu.Unlock()
	j.members.Wait()
	return err
}

// reached reports what a job has connected to since it last asked.
func (n *networks) reached(token netip.Addr, call daemon.Call[daemon.Reached]) error {
	n.mu.Lock()
	j := n.byToken[token]
	n.mu.Unlock()
	switch {
	case j == nil:
		return errors.New("the job's network is gone")
	case j.own == nil:
		// On the host's network, its connections pass no gateway.
		return call.Send(daemon.Reached{BySteps: []job.Host{job.UnknownHost}})
	}
	return call.Send(daemon.Reached(j.own.Reached()))
}

// join replaces a network's token in a container's description with what
// members need, and returns a context through which joiner finds the namespace.
func (n *networks) join(ctx context.Context, meta *executor.Meta) (joined context.Context, leave func(), err error) {
	var token netip.Addr
	for _, host := range meta.ExtraHosts {
		if address, _ := netip.AddrFromSlice(host.IP); stepcall.NetworkTokens.Contains(address.Unmap()) {
			token = address.Unmap()
		}
	}
	meta.ExtraHosts = nil
	if !token.IsValid() || meta.NetMode == pb.NetMode_NONE || token == stepcall.NetworkTokens.Addr() {
		return ctx, func() {}, nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	j := n.byToken[token]
	if j == nil {
		return nil, nil, errors.New("the job's network is gone")
	}
	j.members.Add(1)

	meta.Env = executor.ReplaceEnv(j.request.Env, meta.Env)
	if j.own == nil {
		meta.NetMode = pb.NetMode_HOST
		meta.ExtraHosts = []executor.HostIP{{Host: stepcall.HostName, IP: []byte{127, 0, 0, 1}}}
		return ctx, j.members.Done, nil
	}
	meta.ExtraHosts = []executor.HostIP{{Host: stepcall.HostName, IP: jobnet.Gateway.AsSlice()}}
	member := ""
	for _, service := range j.request.Services {
		meta.ExtraHosts = append(meta.ExtraHosts, executor.HostIP{Host: service, IP: j.own.Address(service).AsSlice()})
		if service == meta.Hostname {
			member = service
		}
	}
	return context.WithValue(ctx, namespaceKey{}, namespace{
		path:       j.own.Namespace(member),
		resolvConf: j.resolvConf,
	}), j.members.Done, nil
}

type namespaceKey struct{}

// joiner is BuildKit's network provider. A container of no job gets no network.
type joiner struct {
	fallback network.Provider
}

func (j joiner) New(ctx context.Context, hostname string, options network.NamespaceOptions) (network.Namespace, error) {
	if joined, found := ctx.Value(namespaceKey{}).(namespace); found {
		return joined, nil
	}
	none, err := j.fallback.New(ctx, hostname, options)
	return noNetwork{none}, err
}

// noNetwork is there for its Set, which is the one chance to change a container's description.
type noNetwork struct {
	network.Namespace
}

func (n noNetwork) Set(spec *specs.Spec) error {
	narrowSeccomp(spec)
	return n.Namespace.Set(spec)
}

func (joiner) Close() error { return nil }

type namespace struct {
	path, resolvConf string
}

func (n namespace) Set(spec *specs.Spec) error {
	narrowSeccomp(spec)
	for i := range spec.Mounts {
		if spec.Mounts[i].Destination == "/etc/resolv.conf" {
			spec.Mounts[i].Source = n.resolvConf
		}
	}
	spec.Linux.Namespaces = append(
		slices.DeleteFunc(spec.Linux.Namespaces,
			func(ns specs.LinuxNamespace) bool { return ns.Type == specs.NetworkNamespace }),
		specs.LinuxNamespace{Type: specs.NetworkNamespace, Path: n.path})
	return nil
}

func (namespace) Sample() (*resources.NetworkSample, error) { return nil, nil }
func (namespace) Close() error                              { return nil }

func writeResolvConf(network *jobnet.Network) (string, error) {
	content, err := network.ResolvConf()
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp("", "resolv")
	if err != nil {
		return "", err
	}
	_, err = file.Write(content)
	return file.Name(), errors.Join(err, file.Chmod(0o644), file.Close())
}
