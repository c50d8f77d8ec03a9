package agent

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/containerd/platforms"

	"github.com/ingot-ci/ingot/engine/hosts"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

// detectCapabilities returns what the agent's host can do, together with what the agent's owner has declared.
func (l *listener) detectCapabilities(ctx context.Context) ([]string, error) {
	blobs, err := cas.Open(l.Home.Store())
	if err != nil {
		return nil, err
	}
	pool := hosts.Open(ctx, hosts.Options{
		Hosts:   []home.Host{l.Host},
		Home:    l.Home,
		Config:  l.Config,
		Blobs:   blobs,
		Examine: true,
		Notice:  func(message string) { l.log.Info(message) },
	})
	defer pool.Close(ctx, false)

	capabilities := slices.Concat(l.Capabilities, l.Config.Capabilities)
	if l.AllowHostJobs {
		capabilities = append(capabilities, api.CanRunHostJobs, runtime.GOOS, runtime.GOARCH)
	}

	host := pool.Hosts[0]
	switch {
	case host.Err == nil:
		capabilities = append(capabilities, l.containerCapabilities(host)...)
	case l.AllowHostJobs:
		l.log.Warn("it takes only host jobs, as it cannot run containers", "error", host.Err)
	default:
		return nil, fmt.Errorf("the agent cannot run containers: %w", host.Err)
	}

	slices.Sort(capabilities)
	return slices.Compact(capabilities), nil
}

// containerCapabilities returns what a host with a working daemon adds.
func (l *listener) containerCapabilities(host *hosts.Host) []string {
	capabilities := slices.Concat([]string{api.CanRunContainers}, host.Capabilities, host.Devices)
	for _, platform := range host.Platforms {
		capabilities = append(capabilities, platforms.Format(platforms.Normalize(platform)))
	}
	if host.OwnPorts {
		capabilities = append(capabilities, api.CanRunServices)
	}
	if l.Config.AllowPrivileged {
		capabilities = append(capabilities, api.CanRunPrivileged)
	}
	return capabilities
}
