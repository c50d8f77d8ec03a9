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

// maxHostNames bounds the names in one host's certificate.
const maxHostNames = 99

var hostName = regexp.MustCompile(`^[\w*:][\w.:-]*$`)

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
				Description: "The names are those, or the addresses, by which clients call one host. " +
					"It fills DIR/NAME for that host and,\n" +
					"the first time, DIR/client and DIR/authority. It replaces nothing.\n\n" +
					"Example: ingot daemon certs certs builder.example.com 10.0.0.7",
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

// withHome returns the action of a command that takes no arguments and uses the user's home.
func withHome(action func(context.Context, *cli.Command, home.Home) error) cli.ActionFunc {
	return func(ctx context.Context, cmd *cli.Command) error {
		if err := wantArgs(cmd, 0, 0); err != nil {
			return err
		}
		own, err := home.Find()
		if err != nil {
			return err
		}
		return action(ctx, cmd, own)
	}
}

func (a *app) makeCerts(_ context.Context, cmd *cli.Command) error {
	if err := wantArgs(cmd, 2, 1+maxHostNames); err != nil {
		return err
	}
	dir := cmd.Args().First()
	names := cmd.Args().Tail()
	for _, name := range names {
		if !isHostName(name) {
			err := fmt.Errorf("%q cannot be a host's name or address; leave out the scheme and the port", name)
			return usageError(cmd, err)
		}
	}

	// The folders that were made before a failure are listed too.
	made, err := certs.Issue(dir, names)
	for _, folder := range made {
		_, _ = fmt.Fprintln(a.stdout, folder)
	}
	if err != nil {
		return err
	}
	if len(made) == 0 {
		return fault.Mistake(fmt.Errorf("%s exists", filepath.Join(dir, names[0])),
			"delete that folder to have a new certificate made")
	}
	return nil
}

// isHostName reports whether a certificate can be made for a name or an IP address.
func isHostName(name string) bool {
	hasPort := strings.Contains(name, ":") && net.ParseIP(name) == nil
	// The host's folder lies beside these two.
	isReserved := name == "client" || name == "authority"
	return hostName.MatchString(name) && !hasPort && !isReserved
}

// dialStdio joins the standard input and output to the daemon, which it starts if need be.
func (a *app) dialStdio(ctx context.Context, _ *cli.Command, own home.Home) error {
	if err := daemon.Start(ctx, own); err != nil {
		return err
	}
	return daemon.Relay(ctx, own, a.stdin, a.stdout)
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

func (a *app) daemonStatus(ctx context.Context, cmd *cli.Command, own home.Home) error {
	status, err := daemon.StatusOf(ctx, own)
	running := err == nil
	if !running && !errors.Is(err, daemon.ErrNotRunning) {
		return fault.WithFix(fmt.Errorf("the daemon does not answer: %w", err), "run `ingot daemon stop`")
	}

	files := daemon.FilesOf(own)
	if cmd.Bool("json") {
		return exitUnless(running, report.PrintJSON(a.stdout, daemonJSON{
			Version:     jsonVersion,
			Running:     running,
			PID:         status.PID,
			Ingot:       status.Version,
			Started:     status.Started,
			Rootless:    status.Rootless,
			Snapshotter: status.Snapshotter,
			Clients:     status.Clients,
			Socket:      files.Socket(),
		}))
	}
	if !running {
		return exitUnless(running, a.printf("%v\n", daemon.ErrNotRunning))
	}

	table := a.table()
	addRow(table, "status", fmt.Sprint("running for ", time.Since(status.Started).Round(time.Second)))
	addRow(table, "pid", fmt.Sprint(status.PID))
	addRow(table, "version", status.Version)
	addRow(table, "rootless", fmt.Sprint(status.Rootless))
	addRow(table, "snapshotter", status.Snapshotter)
	addRow(table, "clients", fmt.Sprint(status.Clients))
	addRow(table, "socket", files.Socket())
	addRow(table, "log", files.Log())
	return table.Flush()
}

func (a *app) stopDaemon(ctx context.Context, _ *cli.Command, own home.Home) error {
	status, err := daemon.Stop(ctx, own)
	if errors.Is(err, daemon.ErrNotRunning) {
		return a.printf("%v\n", daemon.ErrNotRunning)
	}
	if err != nil {
		return err
	}
	return a.printf("stopped the daemon, process %d\n", status.PID)
}
