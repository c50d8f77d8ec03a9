package runner

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/jobnet"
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
	request := daemon.NetworkRequest{Outbound: !e.Spec.Sandbox.NoNetwork, HostLoopback: e.HostLoopback}
	for _, s := range e.allServices() {
		request.Services = append(request.Services, s.Name)
	}
	if request.Outbound {
		addProxies(&request)
	} else if len(request.Services) == 0 {
		return func() {}, nil
	}
	reply, leave, err := e.Daemon.Network(ctx, request)
	switch {
	case err != nil:
		return nil, err
	case reply.Shared != "" && len(request.Services) > 0:
		leave()
		return nil, fault.WithFix(fmt.Errorf("job %s has services, but this host cannot give it ports of its own: %s", e.Spec.Name, reply.Shared),
			"load the kernel's veth and bridge modules, as with `sudo modprobe -a veth bridge`")
	case reply.Shared != "":
		e.warn("it shares the host's network, loopback included: " + reply.Shared)
	}
	e.network = reply.Token
	return leave, nil
}

var proxyVariables = []string{"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY"}

func hostSetting(name string) string {
	return cmp.Or(os.Getenv(name), os.Getenv(strings.ToLower(name)))
}

func parseProxy(text string) *url.URL {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	if address, err := url.Parse(text); err == nil {
		return address
	}
	return &url.URL{}
}

// addProxies passes the host's proxy settings on. They are in no key, like the rest of the network.
func addProxies(request *daemon.NetworkRequest) {
	set := func(name, value string) {
		request.Env = append(request.Env, name+"="+value, strings.ToLower(name)+"="+value)
	}
	for _, name := range proxyVariables {
		value := hostSetting(name)
		if value == "" {
			continue
		}
		// A proxy on the host's loopback gets a way of its own.
		proxy := parseProxy(value)
		host, _ := netip.ParseAddr(strings.Replace(proxy.Hostname(), "localhost", "127.0.0.1", 1))
		if port, err := strconv.ParseUint(cmp.Or(proxy.Port(), "80"), 10, 16); err == nil && host.IsLoopback() {
			request.HostPorts = append(request.HostPorts, netip.AddrPortFrom(host, uint16(port)))
			proxy.Host = net.JoinHostPort(jobnet.HostName, strconv.FormatUint(port, 10))
			value = proxy.String()
		}
		set(name, value)
	}
	if len(request.Env) > 0 {
		direct := append([]string{hostSetting("NO_PROXY"), "localhost", "127.0.0.1", jobnet.HostName}, request.Services...)
		set("NO_PROXY", strings.TrimPrefix(strings.Join(direct, ","), ","))
	}
}

// proxyPasswords are secrets that no pipeline names.
func proxyPasswords() []string {
	var passwords []string
	for _, name := range proxyVariables {
		if password, _ := parseProxy(hostSetting(name)).User.Password(); password != "" {
			passwords = append(passwords, password)
		}
	}
	return passwords
}
