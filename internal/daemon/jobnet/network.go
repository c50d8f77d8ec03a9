// Package jobnet gives a job a network of its own, and records which hosts the job reaches outside it.
//
// The members of a network are network namespaces: one that all steps share, and one for each service. A veth pair
// leads from each member to the hub, a namespace that no container enters. There a packet socket hands whatever is
// bound for the outside to the gateway, a TCP/IP stack in this process, which repeats each connection on an
// ordinary socket of the host. So the host's interfaces, routes and firewall stay as they are, root in a user
// namespace is enough, and everything ends with the process.
package jobnet

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"

	"github.com/moby/buildkit/util/resolvconf"
)

// MaxServices is the most services that one network holds.
const MaxServices = 32

// Network is one job's network. It is safe for concurrent use.
type Network struct {
	// names holds the members' names in the order of their addresses. The first is "", for the steps.
	names []string
	// resolver holds the settings that the host's resolv.conf had when the network was made.
	resolver resolvconf.ResolvConf

	mu      sync.Mutex
	members []*namespace
	// hub is nil if the steps have neither a service nor the outside to talk to.
	hub *namespace
	// gateway is nil without Policy.Outbound.
	gateway *gateway
}

// New creates a network that carries packets as soon as it is returned. The
// caller must Close it.
//
// New ends an OS thread. A child process that has a parent-death signal must
// therefore be started from a goroutine that keeps its thread locked.
func New(policy Policy, services []string) (*Network, error) {
	if err := policy.check(); err != nil {
		return nil, err
	}
	if len(services) > MaxServices {
		return nil, fmt.Errorf("a job can have %d services, not %d", MaxServices, len(services))
	}

	n := &Network{names: []string{""}, resolver: hostResolvConf()}
	for _, name := range services {
		if slices.Contains(n.names, name) {
			return nil, fmt.Errorf("service name %q is empty or used twice", name)
		}
		n.names = append(n.names, name)
	}
	if err := n.build(policy); err != nil {
		n.Close()
		return nil, fmt.Errorf("creating the job's network: %w", err)
	}
	return n, nil
}

// build creates the namespaces and starts the gateway. After a failure, Close frees what it has made.
func (n *Network) build(policy Policy) error {
	var socket *packetSocket
	err := onDisposableThread(func() error {
		var err error
		socket, err = n.createLinks(policy.Outbound)
		return err
	})
	if err != nil || socket == nil {
		return err
	}
	n.gateway, err = startGateway(policy, insideNames(policy, n.names[1:], n.resolver.Search()), socket)
	return err
}

// ResolvConf returns the members' /etc/resolv.conf. It has the host's settings, with the gateway as name server.
func (n *Network) ResolvConf() ([]byte, error) {
	resolver := n.resolver
	resolver.OverrideNameServers([]netip.Addr{Gateway})
	return resolver.Generate(false)
}

// Namespace returns a path by which a child process can open the namespace of
// a service, or that of the steps for "". It returns "" for an unknown service,
// and after Close.
func (n *Network) Namespace(service string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	i := slices.Index(n.names, service)
	if i < 0 || n.members == nil {
		return ""
	}
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), n.members[i].fd)
}

// Address returns the address of a service, or that of the steps for "". It
// returns the zero Addr for an unknown service.
func (n *Network) Address(service string) netip.Addr {
	i := slices.Index(n.names, service)
	if i < 0 {
		return netip.Addr{}
	}
	return memberAddress(i)
}

// Reached returns what the members have connected to outside the network since
// the last call. A connection that a service keeps open is in every report.
func (n *Network) Reached() Reached {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.gateway == nil {
		return Reached{}
	}
	n.gateway.socket.awaitDelivery()
	return n.gateway.reached.take()
}

// Close resets the connections to the outside, and releases the namespaces. A container that is still in one of
// them loses its link. Close may be called more than once.
func (n *Network) Close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.gateway != nil {
		n.gateway.close()
	}
	if n.hub != nil {
		n.hub.close()
	}
	for _, member := range n.members {
		member.close()
	}
	n.gateway = nil
	n.hub = nil
	n.members = nil
}
