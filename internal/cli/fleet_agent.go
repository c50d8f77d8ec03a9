package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/agent"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/service"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/internal/local"
	"github.com/ingot-ci/ingot/internal/system/headroom"
	"github.com/ingot-ci/ingot/internal/system/proctree"
)

const maxAgentName = 100

var (
	agentName      = regexp.MustCompile(`^\w[\w.-]*$`)
	capabilityName = regexp.MustCompile(`^\w[\w.:/=+-]*$`)
	// reservedCapabilities holds the capabilities that an agent detects itself, or gets from a flag that grants a
	// permission.
	reservedCapabilities = []string{api.CanRunContainers, api.CanRunHostJobs, api.CanRunPrivileged, api.CanRunServices}
	// agentPathFlags holds the flags of the agent whose values are paths.
	agentPathFlags = []string{"token-file", "ca", "tls", "update-key"}
)

func (a *app) agentCommand() *cli.Command {
	return &cli.Command{
		Name:  "agent",
		Usage: "Run a server's jobs on this machine",
		Description: "It needs the token only to register. The first TERM or Ctrl-C lets its jobs finish, " +
			"and a second gives them up.\n\n" +
			"Example: ingot agent --server https://ci.example.com --token-file token --capability gpu",
		Flags: slices.Concat(serverFlags(), hostFlags(), []cli.Flag{
			&cli.StringFlag{Name: "name", Usage: "go by `NAME`, and not by the machine's"},
			&cli.StringSliceFlag{Name: "capability", Usage: "offer `NAME` to jobs' runs-on"},
			&cli.IntFlag{
				Name:        "slots",
				HideDefault: true,
				Usage:       "run `N` jobs at a time, and not as many as the setting parallel says",
			},
			&cli.BoolFlag{Name: "ephemeral", Local: true, Usage: "take one job, and exit"},
			&cli.BoolFlag{Name: "allow-host-jobs", Usage: "consent to jobs that run as this user, in no container"},
			&cli.BoolFlag{Name: "allow-privileged", Usage: "consent to privileged jobs and services"},
			&cli.StringFlag{
				Name:  "min-free",
				Value: service.DefaultMinFree,
				Usage: "take no job while the disk has less than `SIZE` free",
			},
			&cli.StringSliceFlag{
				Name:  "update-key",
				Usage: "update this program to the releases that the key in `FILE` has signed",
			},
		}),
		Action: a.runAgent,
		Commands: []*cli.Command{
			{
				Name:        "install",
				Usage:       "Write a systemd service that runs the agent with these flags",
				Description: "Example: ingot agent install --server https://ci.example.com --token-file token",
				Flags: []cli.Flag{&cli.StringFlag{
					Name:  "unit-dir",
					Usage: "write the service into `DIR`, and not systemd's own folder",
				}},
				Action: a.installAgent,
			},
			{
				Name:   agent.WorkerCommand,
				Hidden: true,
				Flags:  []cli.Flag{&cli.BoolFlag{Name: agent.GuardFlag}},
				Action: a.runWorker,
			},
		},
	}
}

func agentOptions(cmd *cli.Command) (agent.Options, error) {
	options, err := service.AgentDefaults(local.HostChoice{Names: cmd.StringSlice("host"), TLS: cmd.String("tls")})
	if err != nil {
		return agent.Options{}, err
	}

	options.Servers = cmd.String("server")
	options.Authority = cmd.String("ca")
	options.Token = func(context.Context) (string, error) { return registrationToken(cmd) }
	options.Slots = cmp.Or(cmd.Int("slots"), options.Slots)
	options.Capabilities = listFlag(cmd, "capability")
	options.AllowHostJobs = cmd.Bool("allow-host-jobs")
	options.Config.AllowPrivileged = cmd.Bool("allow-privileged") || options.Config.AllowPrivileged
	options.Ephemeral = cmd.Bool("ephemeral")
	defaultName, _ := os.Hostname()
	if options.Ephemeral {
		// One machine may start many such agents.
		const suffixLength = 6
		defaultName += "-" + strings.ToLower(rand.Text()[:suffixLength])
		options.Slots = 1
	}
	options.Name = cmp.Or(cmd.String("name"), defaultName)
	if err := checkAgentOptions(cmd, options); err != nil {
		return agent.Options{}, usageError(cmd, err)
	}

	options.UpdateKeys, err = keys.ReadAll(cmd.StringSlice("update-key"))
	if err != nil {
		return agent.Options{}, err
	}
	options.MinFree, err = parseFlag(cmd, "min-free", home.ParseSize)
	return options, err
}

func checkAgentOptions(cmd *cli.Command, options agent.Options) error {
	switch {
	case options.Servers == "":
		return errors.New("the agent needs --server")
	case !agentName.MatchString(options.Name) || len(options.Name) > maxAgentName:
		const format = "%q cannot be an agent's name; give --name up to %d letters, digits and _ . -"
		return fmt.Errorf(format, options.Name, maxAgentName)
	case cmd.IsSet("slots") && (cmd.Int("slots") < 1 || options.Slots != cmd.Int("slots")):
		return errors.New("--slots must be 1 or more, and 1 with --ephemeral")
	}
	for _, capability := range options.Capabilities {
		if !capabilityName.MatchString(capability) || slices.Contains(reservedCapabilities, capability) {
			return fmt.Errorf("%q is not a word that --capability can declare", capability)
		}
	}
	return nil
}

// registrationToken returns the user's token, which an agent asks for only when it has to register.
func registrationToken(cmd *cli.Command) (string, error) {
	token, err := targetOf(cmd).Token()
	if err != nil {
		return "", err
	}
	if token == "" {
		return "", fault.Mistake(errors.New("the agent needs a token to register"),
			"`ingot admin token create --pool NAME` prints one; give it with --token-file")
	}
	return token, nil
}

func (a *app) runAgent(ctx context.Context, cmd *cli.Command) error {
	if cmd.Args().Present() {
		return showCommands(ctx, cmd)
	}
	a.process.lingers.Store(true)
	headroom.Drop()

	options, err := agentOptions(cmd)
	if err != nil {
		return err
	}
	options.Console = slog.NewTextHandler(a.screen, nil)
	return service.RunAgent(ctx, options)
}

// runWorker is the hidden command that an agent starts for each job.
func (a *app) runWorker(ctx context.Context, cmd *cli.Command) error {
	// The agent, which reads the worker's standard error, may be gone. A write must then not end the worker.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if cmd.Bool(agent.GuardFlag) {
		code, done, err := proctree.Guard()
		if err != nil {
			return err
		}
		// In this case a child process has done the work, and this process has only supervised it.
		if done && code == 0 {
			return nil
		}
		if done {
			return exitCode(code)
		}
	}

	err := agent.Work(ctx, a.stdin, a.screen)
	if errors.Is(err, agent.ErrBrokeDown) {
		return exitCode(agent.BrokeDownCode)
	}
	return err
}

func (a *app) installAgent(_ context.Context, cmd *cli.Command) error {
	if err := wantArgs(cmd, 0, 0); err != nil {
		return err
	}
	options, err := agentOptions(cmd)
	if err != nil {
		return err
	}
	if cmd.String("token-file") == "" || options.Ephemeral {
		return usageError(cmd, errors.New("a service needs --token-file, and is not ephemeral"))
	}
	// A bad address or token is reported now, and not in the service's log.
	if _, err := api.NewClient(options.Servers, options.Authority, ""); err != nil {
		return err
	}
	if _, err := targetOf(cmd).Token(); err != nil {
		return err
	}

	command, err := agentCommandLine(cmd, options.Name)
	if err != nil {
		return err
	}
	unit, err := service.InstallAgent(options, command, cmd.String("unit-dir"))
	if err != nil {
		return err
	}

	systemctl := "systemctl"
	if unit.ForUser {
		systemctl = "systemctl --user"
		defer a.screen.Notice("`loginctl enable-linger` keeps it running when you log out")
	}
	const format = "wrote %s; start it with:\n  %s daemon-reload && %[2]s enable --now %s\n"
	return a.printf(format, unit.Path, systemctl, filepath.Base(unit.Path))
}

// agentCommandLine returns the call of `ingot agent` with the flags that `ingot agent install` was given. Its paths are
// absolute, and it has the agent's name even if the user gave none.
func agentCommandLine(install *cli.Command, name string) ([]string, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}

	command := []string{program, "agent", "--name=" + name}
	parent := install.Lineage()[1]
	for _, flag := range parent.Flags {
		key := flag.Names()[0]
		if !install.IsSet(key) || key == "name" {
			continue
		}
		values, isList := install.Value(key).([]string)
		if !isList {
			values = []string{fmt.Sprint(install.Value(key))}
		}
		for _, value := range values {
			if slices.Contains(agentPathFlags, key) {
				value, _ = filepath.Abs(value)
			}
			command = append(command, "--"+key+"="+value)
		}
	}
	return command, nil
}
