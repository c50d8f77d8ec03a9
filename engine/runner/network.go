package runner

import (
	"context"
	"fmt"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/job"
)

func (e *execution) allServices() []job.Service {
	var services []job.Service
	for _, step := range e.Spec.Steps {
		services = append(services, step.Services...)
	}
	return services
}

// openNetwork asks the daemon for the job's network, unless it is to have none at all.
func (e *execution) openNetwork(ctx context.Context) (leave func(), err error) {
	request := daemon.NetworkRequest{
		Outbound:     !e.Spec.Sandbox.NoNetwork,
		HostLoopback: e.HostLoopback,
		HostDecides:  e.Daemon.Remote,
	}
	for _, s := range e.allServices() {
		request.Services = append(request.Services, s.Name)
	}
	if e.Daemon.Stock || !request.Outbound && len(request.Services) == 0 {
		return func() {}, nil
	} else if !e.Daemon.Remote {
		daemon.OwnProxies().AddTo(&request)
	}
	reply, leave, err := e.Daemon.Network(ctx, request)
	switch {
	case err != nil:
		return nil, err
	case reply.Shared != "" && len(request.Services) > 0:
		leave()
		return nil, fault.WithFix(fmt.Errorf("job %s has services, but this host cannot give it ports of its own: %s",
			e.Spec.Name, reply.Shared),
			"load the kernel's veth and bridge modules, as with `sudo modprobe -a veth bridge`")
	case reply.Shared != "":
		e.warn("it shares the host's network, loopback included: " + reply.Shared)
	}
	e.network = reply.Token
	e.outcome.HostLoopback = reply.HostLoopback || reply.Shared != ""
	return leave, nil
}
