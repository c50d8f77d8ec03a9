package embedded

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/moby/buildkit/solver/pb"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/fault"
)

// network is the network that the daemon has made for one attempt. It implements buildkit.Network.
type network struct {
	daemon *daemon.Client
	// token is the address by which a container asks to join. It is zero for a job without any network.
	token        netip.Addr
	hostLoopback bool
	// leave has the daemon remove the network.
	leave func()
}

// openNetwork asks the daemon for a job's network, unless the job has neither services nor outbound access.
func openNetwork(
	ctx context.Context,
	client *daemon.Client,
	j *sandbox.Job,
	reporter sandbox.Reporter,
) (*network, error) {
	request := daemon.NetworkRequest{
		Outbound:     !j.Spec.Sandbox.NoNetwork,
		HostLoopback: j.HostLoopback,
		HostDecides:  client.Remote,
	}
	for _, step := range j.Spec.Steps {
		for _, service := range step.Services {
			request.Services = append(request.Services, service.Name)
		}
	}
	hasServices := len(request.Services) > 0
	if !request.Outbound && !hasServices {
		return &network{daemon: client, leave: func() {}}, nil
	}
	if !client.Remote {
		daemon.OwnProxies().AddTo(&request)
	}

	reply, leave, err := client.Network(ctx, request, j.BeforeConnection)
	if err != nil {
		return nil, err
	}
	sharesHostNetwork := reply.Shared != ""
	if sharesHostNetwork && hasServices {
		leave()
		err := fmt.Errorf("job %s has services, but this host cannot give it ports of its own: %s",
			j.Spec.Name, reply.Shared)
		return nil, fault.WithFix(err,
			"load the kernel's veth and bridge modules, as with `sudo modprobe -a veth bridge`")
	}
	if sharesHostNetwork {
		reporter.Warn("it shares the host's network, loopback included: " + reply.Shared)
	}

	hostLoopback := reply.HostLoopback || sharesHostNetwork
	if hostLoopback {
		reporter.NoteHostLoopback()
	}
	return &network{daemon: client, token: reply.Token, hostLoopback: hostLoopback, leave: leave}, nil
}

// HostLoopback gives the daemon's answer. On another machine the daemon's own setting decides, and not the job's.
func (n *network) HostLoopback() bool { return n.hostLoopback }

func (n *network) ServiceHosts() []*pb.HostIP {
	return []*pb.HostIP{{Host: "network", IP: n.token.String()}}
}

// ServiceStarted has nothing to do, as the daemon gave each service its address when it made the network.
func (n *network) ServiceStarted(context.Context, *buildkit.Service) error { return nil }

// ReadyCommand changes nothing. The daemon recognises a check by stepcall.CheckVariable, and redirects its output
// itself.
func (n *network) ReadyCommand(check []string) []string { return check }

func (n *network) Connections(ctx context.Context, _ []*buildkit.Service) (sandbox.Connections, error) {
	reached, err := n.daemon.Reached(ctx, n.token)
	return sandbox.Connections{BySteps: reached.BySteps, ByServices: reached.ByServices}, err
}
