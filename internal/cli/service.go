package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/agent"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/home"
)

// This file makes a systemd service of an agent.

// serviceCommand repeats the flags that were given, with absolute paths.
func serviceCommand(cmd *cli.Command, name string) ([]string, error) {
	program, err := os.Executable()
	command := []string{program, "agent", "--name=" + name}
	for _, flag := range cmd.Lineage()[1].Flags {
		key := flag.Names()[0]
		values := []string{fmt.Sprint(cmd.Value(key))}
		if list, isList := cmd.Value(key).([]string); isList {
			values = list
		}
		for _, value := range values {
			if slices.Contains([]string{"token-file", "ca", "tls", "update-key"}, key) {
				value, _ = filepath.Abs(value)
			}
			if cmd.IsSet(key) && key != "name" {
				command = append(command, "--"+key+"="+value)
			}
		}
	}
	return command, err
}

func (a *app) installAgent(_ context.Context, cmd *cli.Command) error {
	options, err := agentOptions(cmd)
	err = cmp.Or(wantArgs(cmd, 0, 0), err)
	if err != nil {
		return err
	} else if cmd.String("token-file") == "" || options.Ephemeral {
		return usageError(cmd, errors.New("a service needs --token-file, and is not ephemeral"))
	}
	_, addressErr := api.NewClient(options.Servers, options.Authority, "")
	_, tokenErr := givenToken(cmd)
	command, err := serviceCommand(cmd, options.Name)
	err = cmp.Or(addressErr, tokenErr, err)
	if err != nil {
		return err
	}
	var environment []string
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if name == "INGOT_HOME" {
			environment = append(environment, name+"="+options.Home.Dir)
		} else if home.IsSetting(name) ||
			slices.Contains([]string{
				"HOME", "PATH", "XDG_DATA_HOME", "XDG_CONFIG_HOME", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY",
			}, strings.ToUpper(name)) {
			environment = append(environment, variable)
		}
	}
	dir := "/etc/systemd/system"
	systemctl := "systemctl"
	forUser := os.Geteuid() != 0
	if forUser {
		config, _ := os.UserConfigDir()
		dir = filepath.Join(config, "systemd", "user")
		systemctl = "systemctl --user"
	}
	dir = cmp.Or(cmd.String("unit-dir"), dir)
	unit := "ingot-agent-" + options.Name + ".service"
	// A proxy's address may hold a password.
	err = fault.Writing(dir, os.MkdirAll(dir, 0o755))
	if err == nil {
		err = replaceFile(filepath.Join(dir, unit), []byte(agent.Unit(options.Name, command, environment, forUser)),
			0o600)
	}
	if err != nil {
		return asMistake(err, "")
	}
	if forUser {
		defer a.screen.Notice("`loginctl enable-linger` keeps it running when you log out")
	}
	_, err = fmt.Fprintf(a.stdout, "wrote %s; start it with:\n  %s daemon-reload && %[2]s enable --now %s\n",
		filepath.Join(dir, unit), systemctl, unit)
	return err
}
