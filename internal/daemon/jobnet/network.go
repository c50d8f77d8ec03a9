// Package jobnet gives a job a network of its own.
//
// The steps share one network namespace and each service has another. Veth
// pairs lead from these members to a hub, a namespace that no container
// enters. There a packet socket hands whatever is bound for the outside to a
// TCP/IP stack in this process, which repeats each flow on an ordinary socket
// of the host. So the host's interfaces, routes and firewall stay as they are,
// root in a user namespace is enough, and everything ends with the process.
package jobnet

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"
)

// MaxServices is the most services that one network holds.
const MaxServices = 32

// Network is one job's network. It is safe for concurrent use.
type Network struct {
	// names has the members in the order of their addresses, the steps first.
	names []string

	mu      sync.Mutex
	members []*namespace
	hub     *namespace // nil if the steps have no one to talk to
	gateway *gateway   // nil without Policy.Outbound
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
	n := &Network{names: []string{""}}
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

func (n *Network) build(policy Policy) error {
	var socket *packetSocket
	err := onDisposableThread(func() (err error) {
		socket, err = n.wire(policy.Outbound)
		return err
	})
	if socket != nil {
		n.gateway, err = startGateway(policy, n.names[1:], socket)
	}
	return err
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
	return n.gateway.outside.take()
}

// Close resets the connections to the outside and lets go of the namespaces.
// A container that is still in one loses its link. Close may be called again.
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
