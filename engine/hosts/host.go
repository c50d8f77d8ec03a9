package hosts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/system/version"
)

const (
	// pingInterval is the pause between two checks that a host still answers.
	pingInterval = 2 * time.Second
	// defaultSlots is how many jobs a host runs at once if no configuration gives a number.
	defaultSlots = 4
)

// Host is one host of a Pool: its configuration, what it can do, and the connection to its daemon.
type Host struct {
	home.Host
	daemon.Abilities
	// Client is nil for a host that could not be reached, and Err then says why.
	Client *daemon.Client
	Err    error

	// timeout is how long the host may take to answer.
	timeout time.Duration
	// life ends when the host has stopped answering, or the pool is closed. endLife ends it.
	life    context.Context
	endLife context.CancelCauseFunc
	// busy counts this run's jobs on the host. The Pool's mutex guards it.
	busy int
	// examineOnce lets FetchCapabilities ask a host that Open has not asked.
	examineOnce sync.Once
}

// connect sets Client. It first starts the daemon, if the address is of a kind that allows that.
func (h *Host) connect(ctx context.Context, options Options) error {
	if h.Address == Local {
		var err error
		h.Client, err = daemon.Connect(ctx, daemon.Options{
			Home:       options.Home,
			DiskBudget: options.Config.DiskBudget,
			Notice:     options.Notice,
		})
		return err
	}

	transport, err := parseAddress(h.Address, h.TLS)
	if err != nil {
		return err
	}
	if transport.start != nil {
		if err := transport.start(ctx, options.Notice); err != nil {
			return err
		}
	}

	ctx, cancel := context.WithTimeoutCause(ctx, h.timeout, fmt.Errorf("no answer within %s", h.timeout))
	defer cancel()
	h.Client, err = daemon.Dial(ctx, transport.dial, options.Blobs, h.Name)
	if isTLSFailure(err) {
		fix := "both ends need certificates of one authority, from `ingot daemon certs`; this end's are in " + h.TLS
		return fault.WithFix(err, fix)
	}
	return err
}

// examine asks the daemon what it can do, and completes the host's slots and capabilities with the answer.
func (h *Host) examine(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, h.timeout)
	defer cancel()
	abilities, err := h.Client.Abilities(ctx)
	if err != nil {
		return err
	}
	h.Abilities = abilities
	h.Capabilities = h.allCapabilities()

	// A remote daemon's own limit holds, whatever this machine's configuration says.
	daemonSlots := h.Client.Status.Slots
	h.Slots = cmp.Or(h.Slots, daemonSlots, defaultSlots)
	if daemonSlots > 0 && h.Client.Remote {
		h.Slots = min(h.Slots, daemonSlots)
	}
	return nil
}

// FetchCapabilities returns the host's capabilities. It first fills in the host's Abilities, if Open had no need to.
func (h *Host) FetchCapabilities(ctx context.Context) []string {
	h.examineOnce.Do(func() {
		if len(h.Platforms) == 0 {
			_ = h.examine(ctx)
		}
	})
	return h.Capabilities
}

// Describe returns the description of the host that goes into evidence.
func (h *Host) Describe(ctx context.Context) evidence.Host {
	status := h.Client.Status
	description := evidence.Host{
		Host:         h.Name,
		Executor:     evidence.Remote,
		Capabilities: h.FetchCapabilities(ctx),
		Rootless:     status.Rootless,
		BuildKit:     status.BuildKit,
		Daemon:       status.Version,
		Runtime:      status.Runtime,
	}
	switch {
	case h.Client.Stock:
		description.Executor = evidence.Stock
		description.BuildKit = h.BuildKit
	case h.Address == Local:
		description.Executor = evidence.Embedded
		description.BuildKit = version.BuildKit()
	}
	return description
}

// SharesNetwork reports whether steps use the network of the host's machine. The host must have been examined.
func (h *Host) SharesNetwork() bool {
	return h.Client.Stock && !h.OwnPorts
}

// monitor pings the host until its life ends. A connection alone would take minutes to notice a silent host.
func (h *Host) monitor() {
	for {
		select {
		case <-h.life.Done():
			return
		case <-time.After(pingInterval):
		}
		if err := h.Client.Ping(h.life, h.timeout); err != nil {
			h.endLife(err)
			// Closing the client ends the calls that wait for the host.
			h.Client.Close()
		}
	}
}

// Life returns a context that ends when the host is lost, or the pool is closed.
func (h *Host) Life() context.Context {
	return h.life
}

// BindContext returns a child of the context that also ends with the host's Life.
func (h *Host) BindContext(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stopWatching := context.AfterFunc(h.life, cancel)
	return ctx, func() {
		stopWatching()
		cancel()
	}
}

// Lost reports whether a job's error is due to the loss of the host, and if so how the host was lost. If the error
// is the first sign of the loss, the host gets no more jobs from then on.
func (h *Host) Lost(err error) (lost bool, cause error) {
	if errors.Is(err, daemon.ErrGone) {
		h.endLife(err)
	}
	cause = context.Cause(h.life)
	return err != nil && errors.Is(cause, daemon.ErrGone), cause
}
