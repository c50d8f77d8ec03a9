package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/project"
)

// This file reads the arguments and flags of any command.

// usageError returns the error for a wrong command line, with a pointer to the command's help.
func usageError(cmd *cli.Command, err error) error {
	return fault.Mistake(err, fmt.Sprintf("see `%s --help`", cmd.FullName()))
}

// withHelpHint points to a command's help if a package has found a mistake in its call. Other errors stay as they are.
func withHelpHint(cmd *cli.Command, err error) error {
	if fault.IsUsage(err) {
		return usageError(cmd, err)
	}
	return err
}

// wantArgs checks the number of a command's arguments.
func wantArgs(cmd *cli.Command, least, most int) error {
	if cmd.NArg() < least {
		return usageError(cmd, fmt.Errorf("%s needs %s", cmd.FullName(), cmd.ArgsUsage))
	}
	if cmd.NArg() > most {
		return usageError(cmd, fmt.Errorf("%s does not expect %q", cmd.FullName(), cmd.Args().Get(most)))
	}
	return nil
}

// wantFlag checks that a flag has a value.
func wantFlag(cmd *cli.Command, flag string) error {
	if cmd.String(flag) == "" {
		return usageError(cmd, fmt.Errorf("%s needs --%s", cmd.FullName(), flag))
	}
	return nil
}

// checkChoice checks that a flag is empty, or has one of the given values.
func checkChoice(cmd *cli.Command, flag string, choices ...string) error {
	value := cmd.String(flag)
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	return usageError(cmd, fmt.Errorf("--%s cannot be %q; choose from %s", flag, value, strings.Join(choices, ", ")))
}

// findProject returns the project named by -C and -f.
func findProject(cmd *cli.Command) (project.Project, error) {
	return project.Find(cmd.String("directory"), cmd.String("file"))
}

// listFlag returns the values of a flag that may be repeated, or have commas between its values.
func listFlag(cmd *cli.Command, flag string) []string {
	return withoutBlanks(strings.Split(strings.Join(cmd.StringSlice(flag), ","), ","))
}

// globsFlag returns the values of a flag that may be repeated. It does not split at commas, as a glob may contain one.
func globsFlag(cmd *cli.Command, flag string) []string { return withoutBlanks(cmd.StringSlice(flag)) }

// withoutBlanks trims values, and drops those that are then empty.
func withoutBlanks(values []string) []string {
	var kept []string
	for _, value := range values {
		value = strings.TrimSpace(value)
		if value != "" {
			kept = append(kept, value)
		}
	}
	return kept
}

// filesFlag returns the file that a flag names, as a list that is empty if it names none.
func filesFlag(cmd *cli.Command, flag string) []string {
	if cmd.String(flag) == "" {
		return nil
	}
	return []string{cmd.String(flag)}
}

// optionalFlag returns the value of a flag, which may be empty, or nil if the flag was not given.
func optionalFlag(cmd *cli.Command, flag string) *string {
	if !cmd.IsSet(flag) {
		return nil
	}
	value := cmd.String(flag)
	return &value
}

// assignments returns the values of a flag that is repeated as NAME=VALUE.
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

// parseFlag parses the value of a flag, and names the flag in its error.
func parseFlag[T any](cmd *cli.Command, flag string, parse func(string) (T, error)) (T, error) {
	value, err := parse(cmd.String(flag))
	if err != nil {
		return value, usageError(cmd, fmt.Errorf("--%s: %w", flag, err))
	}
	return value, nil
}
