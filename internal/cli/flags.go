package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/fault"
)

// This file reads the arguments and flags of any command.

func usageError(cmd *cli.Command, err error) error {
	return fault.Mistake(err, fmt.Sprintf("see `%s --help`", cmd.FullName()))
}

// wantArgs checks the number of a command's arguments.
func wantArgs(cmd *cli.Command, least, most int) error {
	switch n := cmd.NArg(); {
	case n < least:
		return usageError(cmd, fmt.Errorf("%s needs %s", cmd.FullName(), cmd.ArgsUsage))
	case n > most:
		return usageError(cmd, fmt.Errorf("%s does not expect %q", cmd.FullName(), cmd.Args().Get(most)))
	}
	return nil
}

// listFlag returns the values of a flag that may be repeated, or have commas between them.
func listFlag(cmd *cli.Command, flag string) (values []string) {
	for value := range strings.SplitSeq(strings.Join(cmd.StringSlice(flag), ","), ",") {
		value = strings.TrimSpace(value)
		if value != "" {
			values = append(values, value)
		}
	}
	return values
}

// globsFlag splits at no comma, as a glob may hold one.
func globsFlag(cmd *cli.Command, name string) (globs []string) {
	for _, glob := range cmd.StringSlice(name) {
		glob = strings.TrimSpace(glob)
		if glob != "" {
			globs = append(globs, glob)
		}
	}
	return globs
}

func assignments(cmd *cli.Command, flag string) (map[string]string, error) {
	values := map[string]string{}
	for _, assignment := range cmd.StringSlice(flag) {
		name, value, found := strings.Cut(assignment, "=")
		if !found || name == "" {
			return nil, usageError(cmd, fmt.Errorf("--%s takes NAME=VALUE, not %q", flag, assignment))
		}
		values[name] = value
	}
	return values, nil
}

func checkChoice(cmd *cli.Command, flag string, choices ...string) error {
	if value := cmd.String(flag); value != "" && !slices.Contains(choices, value) {
		return usageError(cmd,
			fmt.Errorf("--%s cannot be %q; choose from %s", flag, value, strings.Join(choices, ", ")))
	}
	return nil
}

func parseFlag[T any](cmd *cli.Command, flag string, parse func(string) (T, error), into *T) (err error) {
	*into, err = parse(cmd.String(flag))
	if err != nil {
		return usageError(cmd, fmt.Errorf("--%s: %w", flag, err))
	}
	return nil
}
