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
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/engine/hosts"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/agent"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/system/headroom"
	"github.com/ingot-ci/ingot/internal/system/proctree"
)

const defaultMinFree = "2GB"

func (a *app) agentCommand() *cli.Command {
	return &cli.Command{
		Name:  "agent",
		Usage: "Run a server's jobs on this machine",
		Description: "It needs the token only to register. The first TERM or Ctrl-C lets its jobs finish, and a second gives them up.\n\n" +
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
				Value: defaultMinFree,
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
				Action: a.work,
			},
		},
	}
}

func agentDefaults(hostNames []string, tlsDir string) (o agent.Options, err error) {
	s, err := openUnleased()
	if err != nil {
		return o, err
	}
	chosen, err := hosts.Choose(s.home, s.config, hostNames, tlsDir)
	if err != nil {
		return o, err
	} else if len(chosen) > 1 {
		return o, fault.Mistake(errors.New("an agent uses one build host"),
			"choose it with --host, and start another agent for each other one")
	}
	o = agent.Options{Home: s.home, Config: s.config, Host: chosen[0], Slots: s.config.Parallel}
	o.MinFree, err = home.ParseSize(defaultMinFree)
	return o, err
}

var (
	agentName      = regexp.MustCompile(`^\w[\w.-]*$`)
	capabilityName = regexp.MustCompile(`^\w[\w.:/=+-]*$`)
)

func agentOptions(cmd *cli.Command) (o agent.Options, err error) {
	o, err = agentDefaults(cmd.StringSlice("host"), cmd.String("tls"))
	if err != nil {
		return o, err
	}
	machine, _ := os.Hostname()
	o.Servers, o.Authority, o.Name, o.Slots = cmd.String("server"), cmd.String("ca"), cmp.Or(cmd.String("name"),
		machine), cmp.Or(cmd.Int("slots"), o.Slots)
	o.AllowHostJobs, o.Config.AllowPrivileged = cmd.Bool("allow-host-jobs"), cmd.Bool("allow-privileged") ||
		o.Config.AllowPrivileged
	o.Capabilities = listFlag(cmd, "capability")
	o.Ephemeral = cmd.Bool("ephemeral")
	if o.Ephemeral {
		o.Slots = 1
		o.Name = cmp.Or(cmd.String("name"), machine+"-"+strings.ToLower(rand.Text()[:6]))
	}
	o.Token = func(context.Context) (string, error) {
		token, err := givenToken(cmd)
		if err == nil && token == "" {
			err = fault.Mistake(errors.New("the agent needs a token to register"),
				"`ingot admin token create --pool NAME` prints one; give it with --token-file")
		}
		return token, err
	}
	switch {
	case o.Servers == "":
		return o, usageError(cmd, errors.New("the agent needs --server"))
	case !agentName.MatchString(o.Name) || len(o.Name) > 100:
		return o, usageError(cmd,
			fmt.Errorf("%q cannot be an agent's name; give --name up to 100 letters, digits and _ . -", o.Name))
	case cmd.IsSet("slots") && (cmd.Int("slots") < 1 || o.Slots != cmd.Int("slots")):
		return o, usageError(cmd, errors.New("--slots must be 1 or more, and 1 with --ephemeral"))
	}
	for _, capability := range o.Capabilities {
		if !capabilityName.MatchString(capability) ||
			slices.Contains([]string{api.CanContain, api.CanHostJobs, api.CanPrivilege, api.CanServices}, capability) {
			return o, usageError(cmd, fmt.Errorf("%q is not a word that --capability can declare", capability))
		}
	}
	o.UpdateKeys, err = readPublicKeys(cmd.StringSlice("update-key"))
	return o, cmp.Or(err, parseFlag(cmd, "min-free", home.ParseSize, &o.MinFree))
}

func (a *app) runAgent(ctx context.Context, cmd *cli.Command) error {
	if cmd.Args().Present() {
		return showCommands(ctx, cmd)
	}
	lingers.Store(true)
	headroom.Drop()
	options, err := agentOptions(cmd)
	if err != nil {
		return err
	}
	// Once the file is replaced, the system no longer says where it was.
	program, _ := os.Executable()
	options.Console = slog.NewTextHandler(a.screen, nil)
	err = agent.Run(ctx, options)
	if errors.Is(err, agent.ErrUpdated) && ctx.Err() != nil {
		return nil
	} else if errors.Is(err, agent.ErrUpdated) && runtime.GOOS != "windows" {
		return syscall.Exec(program, os.Args, os.Environ())
	}
	return err
}

func (a *app) work(ctx context.Context, cmd *cli.Command) error {
	// The listener, which reads standard error, may be gone.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if cmd.Bool(agent.GuardFlag) {
		if code, done, err := proctree.Guard(); err != nil || done && code == 0 {
			return err
		} else if done {
			return exitCode(code)
		}
	}
	err := agent.Work(ctx, a.stdin, a.screen)
	if errors.Is(err, agent.ErrBrokeDown) {
		return exitCode(agent.BrokeDownCode)
	}
	return err
}
