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

// detect returns what the agent's host can do, and what its owner has declared.
func (l *listener) detect(ctx context.Context) ([]string, error) {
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
	h := pool.Hosts[0]
	all := slices.Concat(l.Capabilities, l.Config.Capabilities)
	if l.AllowHostJobs {
		all = append(all, api.CanHostJobs, runtime.GOOS, runtime.GOARCH)
	}
	switch {
	case h.Err != nil && !l.AllowHostJobs:
		return nil, fmt.Errorf("the agent cannot run containers: %w", h.Err)
	case h.Err != nil:
		l.log.Warn("it takes only host jobs, as it cannot run containers", "error", h.Err)
	default:
		all = slices.Concat(all, []string{api.CanContain}, h.Capabilities, h.Devices)
		for _, platform := range h.Platforms {
			all = append(all, platforms.Format(platforms.Normalize(platform)))
		}
		if h.OwnPorts {
			all = append(all, api.CanServices)
		}
		if l.Config.AllowPrivileged {
			all = append(all, api.CanPrivilege)
		}
	}
	slices.Sort(all)
	return slices.Compact(all), nil
}
