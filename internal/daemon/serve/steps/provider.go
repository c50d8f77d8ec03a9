package steps

import (
	"context"
	"slices"

	resources "github.com/moby/buildkit/executor/resources/types"
	"github.com/moby/buildkit/util/network"
	"github.com/opencontainers/runtime-spec/specs-go"
)

// namespaceKey is the key of a container's jobNamespace in the context that the Executor passes to BuildKit.
type namespaceKey struct{}

// NetworkProvider is BuildKit's network provider for the containers of an Executor. It gives each container the
// namespace that its job's network has for it.
//
// A namespace's Set method is the only chance to change the description that runc gets, so both kinds of namespace
// here also narrow the container's seccomp filter.
type NetworkProvider struct {
	// None is BuildKit's provider of no network, for the containers that have joined no job's.
	None network.Provider
}

// New implements network.Provider.
func (p NetworkProvider) New(
	ctx context.Context, hostname string, options network.NamespaceOptions,
) (network.Namespace, error) {
	if joined, found := ctx.Value(namespaceKey{}).(jobNamespace); found {
		return joined, nil
	}
	none, err := p.None.New(ctx, hostname, options)
	return emptyNamespace{none}, err
}

// Close implements network.Provider.
func (NetworkProvider) Close() error {
	return nil
}

// emptyNamespace is BuildKit's namespace for a container without a network.
type emptyNamespace struct {
	network.Namespace
}

func (n emptyNamespace) Set(spec *specs.Spec) error {
	narrowSeccomp(spec)
	return n.Namespace.Set(spec)
}

// jobNamespace implements network.Namespace for a member of a job's network. The network owns the namespace.
type jobNamespace struct {
	// path is that of the network namespace, and resolvConf that of the container's /etc/resolv.conf.
	path       string
	resolvConf string
}

func (n jobNamespace) Set(spec *specs.Spec) error {
	narrowSeccomp(spec)
	for i := range spec.Mounts {
		if spec.Mounts[i].Destination == "/etc/resolv.conf" {
			spec.Mounts[i].Source = n.resolvConf
		}
	}

	others := slices.DeleteFunc(spec.Linux.Namespaces, func(namespace specs.LinuxNamespace) bool {
		return namespace.Type == specs.NetworkNamespace
	})
	spec.Linux.Namespaces = slices.Concat(others, []specs.LinuxNamespace{{Type: specs.NetworkNamespace, Path: n.path}})
	return nil
}

func (jobNamespace) Sample() (*resources.NetworkSample, error) { return nil, nil }
func (jobNamespace) Close() error                              { return nil }
