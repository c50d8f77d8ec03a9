package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/keys/certs"
)

func (a *app) daemonCommand() *cli.Command {
	return &cli.Command{
		Name:  "daemon",
		Usage: "Manage the BuildKit daemon, which otherwise starts when a run needs it",
		Commands: []*cli.Command{
			{
				Name:        "serve",
				Usage:       "Run the daemon in the foreground",
				Description: "Example: ingot daemon serve --listen :7443 --tls certs/builder.example.com",
				Flags: []cli.Flag{
					&cli.StringFlag{Name: "listen", Usage: "also take clients on `HOST:PORT`, with mutual TLS"},
					&cli.StringFlag{Name: "tls", Usage: "take the certificates for --listen from `DIR`"},
				},
				Action: withHome(a.serve),
			},
			{
				Name:      "certs",
				Usage:     "Make the certificates for a build host and its clients",
				ArgsUsage: "DIR NAME...",
				Description: "The names are those, or the addresses, by which clients call one host. It fills DIR/NAME for that host and,\n" +
					"the first time, DIR/client and DIR/authority. It replaces nothing.\n\nExample: ingot daemon certs certs builder.example.com 10.0.0.7",
				Action: a.makeCerts,
			},
			{
				Name:        "dial-stdio",
				Usage:       "Join standard input and output to the daemon, for ssh:// and kube-pod://",
				Description: "Example: ssh builder.example.com ingot daemon dial-stdio",
				Action:      withHome(a.dialStdio),
			},
			{
				Name:        "status",
				Usage:       "Describe the daemon, or exit with 1 if none runs",
				Description: "Example: ingot daemon status --json",
				Flags:       []cli.Flag{&cli.BoolFlag{Name: "json", Usage: "print the status as JSON"}},
				Action:      withHome(a.daemonStatus),
			},
			{
				Name:        "stop",
				Usage:       "End the daemon, and any steps that it is running",
				Description: "Example: ingot daemon stop",
				Action:      withHome(a.stopDaemon),
			},
		},
	}
}

// withHome finds the home for a command that takes no arguments.
func withHome(action func(context.Context, *cli.Command, home.Home) error) cli.ActionFunc {
	return func(ctx context.Context, cmd *cli.Command) error {
		if err := wantArgs(cmd, 0, 0); err != nil {
			return err
		}
		h, err := home.Find()
		if err != nil {
			return err
		}
		return action(ctx, cmd, h)
	}
}

var hostName = regexp.MustCompile(`^[\w*:][\w.:-]*$`)

func (a *app) makeCerts(_ context.Context, cmd *cli.Command) error {
	if err := wantArgs(cmd, 2, 100); err != nil {
		return err
	}
	dir := cmd.Args().First()
	names := cmd.Args().Tail()
	for _, name := range names {
		if !hostName.MatchString(name) ||
			strings.Contains(name, ":") && net.ParseIP(name) == nil || name == "client" || name == "authority" {
			return usageError(cmd,
				fmt.Errorf("%q cannot be a host's name or address; leave out the scheme and the port", name))
		}
	}
	made, err := certs.Issue(dir, names)
	if err == nil && len(made) == 0 {
		return fault.Mistake(fmt.Errorf("%s exists", filepath.Join(dir, names[0])),
			"delete that folder to have a new certificate made")
	}
	for _, folder := range made {
		_, _ = fmt.Fprintln(a.stdout, folder)
	}
	return err
}

// dialStdio starts the daemon if need be.
func (a *app) dialStdio(ctx context.Context, _ *cli.Command, h home.Home) error {
	if err := daemon.Start(ctx, h); err != nil {
		return err
	}
	return daemon.Relay(ctx, h, a.stdin, a.stdout)
}

func (a *app) daemonStatus(ctx context.Context, cmd *cli.Command, h home.Home) error {
	status, err := daemon.StatusOf(ctx, h)
	running := err == nil
	if !running && !errors.Is(err, daemon.ErrNotRunning) {
		return fault.WithFix(fmt.Errorf("the daemon does not answer: %w", err), "run `ingot daemon stop`")
	}
	files := daemon.FilesOf(h)
	switch {
	case cmd.Bool("json"):
		err = report.PrintJSON(a.stdout, daemonJSON{
			1, running, status.PID, status.Version, status.Started, status.Rootless, status.Snapshotter, status.Clients,
			files.Socket(),
		})
	case running:
		table := newTable(a.stdout)
		_, _ = fmt.Fprintf(table, "status\trunning for %s\npid\t%d\nversion\t%s\nrootless\t%t\nsnapshotter\t%s\nclients\t%d\nsocket\t%s\nlog\t%s\n",
			time.Since(status.Started).Round(time.Second), status.PID, status.Version, status.Rootless,
			status.Snapshotter, status.Clients, files.Socket(), files.Log())
		err = table.Flush()
	default:
		_, err = fmt.Fprintln(a.stdout, daemon.ErrNotRunning)
	}
	if err == nil && !running {
		return exitFailed
	}
	return err
}

type daemonJSON struct {
	Version     int       `json:"version"`
	Running     bool      `json:"running"`
	PID         int       `json:"pid,omitzero"`
	Ingot       string    `json:"ingot,omitzero"`
	Started     time.Time `json:"started,omitzero"`
	Rootless    bool      `json:"rootless"`
	Snapshotter string    `json:"snapshotter,omitzero"`
	Clients     int       `json:"clients"`
	Socket      string    `json:"socket"`
}

func (a *app) stopDaemon(ctx context.Context, _ *cli.Command, h home.Home) error {
	status, err := daemon.Stop(ctx, h)
	if errors.Is(err, daemon.ErrNotRunning) {
		_, err = fmt.Fprintln(a.stdout, daemon.ErrNotRunning)
	} else if err == nil {
		_, err = fmt.Fprintf(a.stdout, "stopped the daemon, process %d\n", status.PID)
	}
	return err
}
