package service

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/agent"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/local"
	"github.com/ingot-ci/ingot/internal/system/userfile"
)

// DefaultMinFree is the free disk space below which an agent takes no job, by default.
const DefaultMinFree = "2GB"

// unitVariables holds the variables, beside Ingot's settings, that an agent's unit takes from the environment.
var unitVariables = []string{
	"HOME", "PATH", "XDG_DATA_HOME", "XDG_CONFIG_HOME", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY",
}

// AgentDefaults returns the options of an agent that come from the user's home. The choice must name exactly one host.
func AgentDefaults(choice local.HostChoice) (agent.Options, error) {
	state, err := local.OpenUnleased()
	if err != nil {
		return agent.Options{}, err
	}
	chosen, err := state.Hosts(choice)
	if err != nil {
		return agent.Options{}, err
	}
	if len(chosen) > 1 {
		return agent.Options{}, fault.Mistake(errors.New("an agent uses one build host"),
			"choose it with --host, and start another agent for each other one")
	}
	minFree, err := home.ParseSize(DefaultMinFree)
	if err != nil {
		return agent.Options{}, err
	}

	return agent.Options{
		Home:    state.Home,
		Config:  state.Config,
		Host:    chosen[0],
		Slots:   state.Config.Parallel,
		MinFree: minFree,
	}, nil
}

// RunAgent runs an agent. If the agent replaces its own program file, the process starts again as the new program.
// Windows cannot do that, so there RunAgent returns agent.ErrUpdated.
func RunAgent(ctx context.Context, options agent.Options) error {
	// Once the file is replaced, the system does not say where it was.
	program, _ := os.Executable()
	err := agent.Run(ctx, options)
	switch {
	case !errors.Is(err, agent.ErrUpdated):
		return err
	case ctx.Err() != nil:
		return nil
	case runtime.GOOS == "windows":
		return err
	}
	return syscall.Exec(program, os.Args, os.Environ())
}

// Unit is the systemd unit that InstallAgent has written.
type Unit struct {
	Path string
	// ForUser is true for a unit of the user's own systemd, and false for one of the system's.
	ForUser bool
}

// InstallAgent writes a unit that runs a command line as the agent of the options. It writes to dir, or if dir is
// empty to systemd's own folder.
func InstallAgent(options agent.Options, command []string, dir string) (Unit, error) {
	forUser := os.Geteuid() != 0
	dir = cmp.Or(dir, unitFolder(forUser))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return Unit{}, userfile.AsMistake(fault.Writing(dir, err), "")
	}

	path := filepath.Join(dir, "ingot-agent-"+options.Name+".service")
	text := agent.Unit(options.Name, command, unitEnvironment(options.Home), forUser)
	// Only its owner may read the unit, as a proxy's address may hold a password.
	if err := userfile.Replace(path, []byte(text), 0o600); err != nil {
		return Unit{}, userfile.AsMistake(err, "")
	}
	return Unit{Path: path, ForUser: forUser}, nil
}

func unitFolder(forUser bool) string {
	if !forUser {
		return "/etc/systemd/system"
	}
	config, _ := os.UserConfigDir()
	return filepath.Join(config, "systemd", "user")
}

// unitEnvironment returns the variables of this process that the agent needs. INGOT_HOME is made absolute.
func unitEnvironment(own home.Home) []string {
	var environment []string
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if name == "INGOT_HOME" {
			environment = append(environment, name+"="+own.Dir)
		} else if home.IsSetting(name) || slices.Contains(unitVariables, strings.ToUpper(name)) {
			environment = append(environment, variable)
		}
	}
	return environment
}
