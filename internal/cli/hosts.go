package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/engine/hosts"
	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
)

func hostFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{
			Name:    "host",
			Usage:   "use the build host at `ADDRESS`, or of that name in config.yml",
			Sources: cli.EnvVars("INGOT_HOST"),
		},
		&cli.StringFlag{
			Name:    "tls",
			Usage:   "take the certificates for TCP from `DIR`",
			Sources: cli.EnvVars("INGOT_TLS"),
		},
	}
}

func chooseHosts(cmd *cli.Command, s *state) ([]home.Host, error) {
	return hosts.Choose(s.home, s.config, strings.Fields(strings.Join(listFlag(cmd, "host"), " ")), cmd.String("tls"))
}

func (a *app) hostsCommand() *cli.Command {
	return &cli.Command{
		Name:        "hosts",
		Usage:       "List the build hosts, and what they can do",
		Description: "It exits with 1 if one cannot be reached.\n\nExample: ingot hosts --host ssh://builder.example.com",
		Flags:       append(hostFlags(), jsonListFlag()),
		Action:      a.hosts,
	}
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
	s, err := openUnleased()
	if err != nil {
		return err
	}
	chosen, err := chooseHosts(cmd, s)
	if err != nil {
		return err
	}
	pool := hosts.Open(ctx, hosts.Options{
		Hosts:   chosen,
		Home:    s.home,
		Config:  s.config,
		Blobs:   s.blobs,
		Notice:  a.screen.Notice,
		Examine: true,
	})
	defer pool.Close(ctx, false)
	var list []hostJSON
	for _, h := range pool.Hosts {
		entry := hostJSON{Name: h.Name, Address: h.Address}
		if h.Err == nil {
			asking, cancel := h.Bound(ctx)
			entry.Load = new(daemon.Load)
			*entry.Load, h.Err = h.Client.Load(asking)
			cancel()
		}
		entry.Reachable = h.Err == nil
		if entry.Reachable {
			entry.Version = h.Version
			entry.Capabilities = h.Capabilities
			entry.Services = h.OwnPorts
			entry.Slots = h.Slots
			for _, platform := range h.Platforms {
				entry.Platforms = append(entry.Platforms, platforms.Format(platform))
			}
		} else {
			entry.Error = h.Err.Error()
			defer a.screen.Error(h.Name+": "+entry.Error, fault.Fix(h.Err))
		}
		list = append(list, entry)
	}
	if cmd.Bool("json") {
		err = report.PrintJSON(a.stdout, struct {
			Version int        `json:"version"`
			Hosts   []hostJSON `json:"hosts"`
		}{1, list})
	} else {
		err = a.printHosts(list)
	}
	if slices.ContainsFunc(list, func(h hostJSON) bool { return !h.Reachable }) {
		return cmp.Or(err, error(exitFailed))
	}
	return err
}

func (a *app) printHosts(list []hostJSON) error {
	table := newTable(a.stdout)
	_, _ = fmt.Fprintln(table, "HOST\tSTATE\tVERSION\tSLOTS\tCONTAINERS\tDISK\tSERVICES\tCAPABILITIES")
	for _, h := range list {
		if !h.Reachable {
			_, _ = fmt.Fprintf(table, "%s\tdown\t-\t-\t-\t-\t-\t-\n", h.Name)
			continue
		}
		disk := report.Size(h.Used) + " used"
		services := "no"
		if h.Free >= 0 {
			disk += ", " + report.Size(h.Free) + " free"
		}
		if h.Services {
			services = "yes"
		}
		_, _ = fmt.Fprintf(table, "%s\tup\t%s\t%d\t%d\t%s\t%s\t%s\n", h.Name, h.Version, h.Slots, h.Running, disk,
			services, strings.Join(h.Capabilities, ", "))
	}
	return table.Flush()
}
