package cli

import (
	"context"
	"fmt"

	"github.com/containerd/platforms"
	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/engine/hosts"
	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/cli/report/human"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/local"
)

func (a *app) hostsCommand() *cli.Command {
	return &cli.Command{
		Name:  "hosts",
		Usage: "List the build hosts, and what they can do",
		Description: "It exits with 1 if one cannot be reached.\n\n" +
			"Example: ingot hosts --host ssh://builder.example.com",
		Flags:  append(hostFlags(), jsonListFlag()),
		Action: a.hosts,
	}
}

type hostsJSON struct {
	Version int        `json:"version"`
	Hosts   []hostJSON `json:"hosts"`
}

type hostJSON struct {
	Name         string   `json:"name"`
	Address      string   `json:"address"`
	Reachable    bool     `json:"reachable"`
	Error        string   `json:"error,omitempty"`
	Version      string   `json:"version,omitempty"`
	Capabilities []string `json:"capabilities,omitempty"`
	Platforms    []string `json:"platforms,omitempty"`
	Services     bool     `json:"services"`
	Slots        int      `json:"slots,omitempty"`
	*daemon.Load
}

func (a *app) hosts(ctx context.Context, cmd *cli.Command) error {
	if err := wantArgs(cmd, 0, 0); err != nil {
		return err
	}
	state, err := local.OpenUnleased()
	if err != nil {
		return err
	}
	chosen, err := state.Hosts(hostChoice(cmd))
	if err != nil {
		return err
	}
	pool := hosts.Open(ctx, hosts.Options{
		Hosts:   chosen,
		Home:    state.Home,
		Config:  state.Config,
		Blobs:   state.Blobs,
		Notice:  a.screen.Notice,
		Examine: true,
	})
	defer pool.Close(ctx, false)

	var list []hostJSON
	allReachable := true
	for _, host := range pool.Hosts {
		described := describeHost(ctx, host)
		list = append(list, described)
		if !described.Reachable {
			allReachable = false
			// The reasons follow the list.
			defer a.screen.Error(host.Name+": "+described.Error, fault.Fix(host.Err))
		}
	}
	if cmd.Bool("json") {
		return exitUnless(allReachable, report.PrintJSON(a.stdout, hostsJSON{Version: jsonVersion, Hosts: list}))
	}
	return exitUnless(allReachable, a.printHosts(list))
}

// describeHost asks a host for its load. If the host does not answer, the description holds the error.
func describeHost(ctx context.Context, host *hosts.Host) hostJSON {
	described := hostJSON{Name: host.Name, Address: host.Address}
	if host.Err == nil {
		asking, cancel := host.BindContext(ctx)
		defer cancel()
		load, err := host.Client.Load(asking)
		described.Load = &load
		host.Err = err
	}
	if host.Err != nil {
		described.Error = host.Err.Error()
		return described
	}

	described.Reachable = true
	described.Version = host.Version
	described.Capabilities = host.Capabilities
	described.Services = host.OwnPorts
	described.Slots = host.Slots
	for _, platform := range host.Platforms {
		described.Platforms = append(described.Platforms, platforms.Format(platform))
	}
	return described
}

func (a *app) printHosts(list []hostJSON) error {
	table := a.table()
	addRow(table, "HOST", "STATE", "VERSION", "SLOTS", "CONTAINERS", "DISK", "SERVICES", "CAPABILITIES")
	for _, host := range list {
		if !host.Reachable {
			addRow(table, host.Name, "down", "-", "-", "-", "-", "-", "-")
			continue
		}

		disk := human.Size(host.Used) + " used"
		if host.Free >= 0 {
			disk += ", " + human.Size(host.Free) + " free"
		}
		services := "no"
		if host.Services {
			services = "yes"
		}
		slots := fmt.Sprint(host.Slots)
		containers := fmt.Sprint(host.Running)
		addRow(table, host.Name, "up", host.Version, slots, containers, disk, services, listCell(host.Capabilities, ""))
	}
	return table.Flush()
}
