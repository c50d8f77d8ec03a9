package hosts

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/containerd/platforms"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/internal/system/version"
)

const (
	pulse        = 2 * time.Second
	defaultSlots = 4
)

// Choose returns the hosts that names, which may be addresses, stand for. Without
// names, those are the configured ones, or else this machine.
func Choose(h home.Home, config home.Config, names []string, tlsDir string) ([]home.Host, error) {
	var chosen []home.Host
	switch {
	case len(names) > 0:
	case len(config.Hosts) > 0:
		chosen = slices.Clone(config.Hosts)
	case runtime.GOOS == "linux":
		names = []string{Local}
	default:
		names = []string{"docker://"}
	}
	for _, name := range names {
		host := home.Host{Name: name, Address: name}
		if i := slices.IndexFunc(config.Hosts, func(known home.Host) bool { return known.Name == name || known.Address == name }); i >= 0 {
			host = config.Hosts[i]
		}
		if !slices.ContainsFunc(chosen, func(other home.Host) bool { return other.Name == host.Name }) {
			chosen = append(chosen, host)
		}
	}
	for i := range chosen {
		host := &chosen[i]
		host.TLS = cmp.Or(tlsDir, h.Locate(host.TLS), filepath.Join(filepath.Dir(h.ConfigFile), "tls"))
		if host.Address == Local {
			host.Slots, host.Capabilities = cmp.Or(host.Slots, config.Parallel), slices.Concat(host.Capabilities,
				config.Capabilities)
		} else if _, err := parseAddress(host.Address, host.TLS); err != nil {
			return nil, err
		}
	}
	return chosen, nil
}

// OnlyLocal reports whether all jobs run on the home's own daemon.
func OnlyLocal(list []home.Host) bool {
	return len(list) == 0 || len(list) == 1 && list[0].Address == Local
}

// IsDevice reports whether a capability is a kind of device, which only a daemon can detect.
func IsDevice(capability string) bool { return strings.Contains(capability, "/") }

// Host is one of a Pool's hosts.
type Host struct {
	home.Host
	daemon.Abilities
	// Client is nil, and Err says why, for a host that could not be reached.
	Client *daemon.Client
	Err    error

	patience time.Duration
	// life ends when the host has stopped answering.
	life context.Context
	lose context.CancelCauseFunc
	// busy counts this run's jobs, under the Pool's lock.
	busy int
	// examined is for the host of a Pool that has not asked it anything.
	examined sync.Once
}

// Options says which hosts to use, and how.
type Options struct {
	// Hosts comes from Choose. If it is empty, the home's daemon runs everything.
	Hosts  []home.Host
	Home   home.Home
	Config home.Config
	Blobs  *cas.Store
	Notice func(message string)
	// Examine asks even the home's daemon what it can do.
	Examine bool
}

func (h *Host) connect(ctx context.Context, options Options) (err error) {
	if h.Address == Local {
		h.Client, err = daemon.Connect(ctx, daemon.Options{
			Home:       options.Home,
			DiskBudget: options.Config.DiskBudget,
			Notice:     options.Notice,
		})
		return err
	}
	way, err := parseAddress(h.Address, h.TLS)
	if err == nil && way.start != nil {
		err = way.start(ctx, options.Notice)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, h.patience, fmt.Errorf("no answer within %s", h.patience))
	defer cancel()
	h.Client, err = daemon.Dial(ctx, way.dial, options.Blobs, h.Name)
	if err != nil && strings.Contains(err.Error(), "tls: ") {
		err = fault.WithFix(err,
			"both ends need certificates of one authority, from `ingot daemon certs`; this end's are in "+h.TLS)
	}
	return err
}

func (h *Host) examine(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, h.patience)
	defer cancel()
	h.Abilities, err = h.Client.Abilities(ctx)
	if err != nil {
		return err
	}
	// The host's own limit holds whatever a client is told.
	own := h.Client.Status.Slots
	h.Slots = cmp.Or(h.Slots, own, defaultSlots)
	if own > 0 && h.Client.Remote {
		h.Slots = min(h.Slots, own)
	}
	all := slices.Concat([]string{h.Platforms[0].OS, h.Platforms[0].Architecture}, h.Capabilities, h.Declared)
	for _, device := range h.Devices {
		kind, _, _ := strings.Cut(device, "=")
		all = append(all, kind)
	}
	slices.Sort(all)
	h.Capabilities = slices.Compact(all)
	return nil
}

// Examined returns the host's capabilities, and fills in its Abilities if the Pool had no need to.
func (h *Host) Examined(ctx context.Context) []string {
	h.examined.Do(func() {
		if len(h.Platforms) == 0 {
			_ = h.examine(ctx)
		}
	})
	return h.Capabilities
}

// Describe returns the host as evidence names it.
func (h *Host) Describe(ctx context.Context) evidence.Host {
	status := h.Client.Status
	described := evidence.Host{
		Host: h.Name, Executor: evidence.Remote, Capabilities: h.Examined(ctx), Rootless: status.Rootless,
		BuildKit: status.BuildKit, Daemon: status.Version, Runtime: status.Runtime,
	}
	if h.Client.Stock {
		described.Executor = evidence.Stock
		described.BuildKit = h.BuildKit
	} else if h.Address == Local {
		described.Executor = evidence.Embedded
		described.BuildKit = version.BuildKit()
	}
	return described
}

// SharesNetwork reports whether steps have the network of the host's machine. The host has been examined.
func (h *Host) SharesNetwork() bool { return h.Client.Stock && !h.OwnPorts }

// watch notices a host that has gone silent, which no connection would for minutes.
func (h *Host) watch() {
	for {
		select {
		case <-h.life.Done():
			return
		case <-time.After(pulse):
		}
		if err := h.Client.Ping(h.life, h.patience); err != nil {
			h.lose(err)
			// Whatever waits for it stops waiting.
			h.Client.Close()
		}
	}
}

// Need is what a job asks of its host.
type Need struct {
	Job          string
	Capabilities []string
	// Platform is empty for a job that only builds an image.
	Platform                        string
	Devices                         []string
	Services, NoNetwork, Privileged bool
	Shell                           bool
}

// lacks returns what keeps a job from running on the host.
func (h *Host) lacks(need Need) (missing []string) {
	for _, wanted := range need.Capabilities {
		if !slices.Contains(h.Capabilities, wanted) {
			missing = append(missing, wanted)
		}
	}
	for _, wanted := range need.Devices {
		if !slices.ContainsFunc(h.Devices, func(device string) bool {
			return device == wanted || strings.HasPrefix(device, strings.TrimSuffix(wanted, "=*")+"=")
		}) {
			missing = append(missing, "the device "+wanted)
		}
	}
	if need.Platform != "" && !slices.ContainsFunc(h.Platforms, runs(need.Platform)) {
		missing = append(missing, "the platform "+need.Platform)
	}
	switch stock := h.Client.Stock; {
	case need.Services && !h.OwnPorts:
		missing = append(missing, "a bridge network, for services")
	case need.Services && need.NoNetwork && stock:
		missing = append(missing, "ingot's daemon, for services with `network: none`")
	case need.Shell && stock:
		missing = append(missing, "ingot's daemon, for a shell")
	case need.Privileged && h.Client.Remote && !stock && !h.Client.Status.Privileged:
		missing = append(missing, "the setting allow-privileged")
	}
	return missing
}

func runs(platform string) func(ocispec.Platform) bool {
	wanted, _ := platforms.Parse(platform)
	return func(offered ocispec.Platform) bool { return platforms.Only(offered).Match(wanted) }
}
