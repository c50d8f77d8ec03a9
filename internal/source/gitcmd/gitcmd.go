// Package gitcmd runs the git program so that it runs no hook, prompts for nothing and keeps credentials out of its
// errors. The packages gitrepo, gitinclude and gitmirror build on it.
package gitcmd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/ingot-ci/ingot/internal/fault"
)

// droppedVariables are exported by git's hooks and aliases. If Ingot passed them on, they would point git at the
// wrong repository, or change what a path means.
var droppedVariables = []string{
	"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX", "GIT_NAMESPACE", "GIT_CONFIG",
	"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH", "GIT_SHALLOW_FILE",
	"GIT_ATTR_SOURCE",
	"GIT_LITERAL_PATHSPECS", "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS",
}

// fixedVariables are set for every command.
var fixedVariables = []string{
	// Without these two, `git status` rewrites the index, and a partial clone fetches.
	"GIT_OPTIONAL_LOCKS=0", "GIT_NO_LAZY_FETCH=1",
	// With replacements or grafts, one id would mean other files in another clone.
	"GIT_NO_REPLACE_OBJECTS=1", "GIT_GRAFT_FILE=/dev/null/none",
	"GIT_TERMINAL_PROMPT=0",
}

// fixedConfig turns off hooks, the file monitor and the split index, which all write into the repository.
var fixedConfig = []string{"core.hooksPath=/dev/null", "core.fsmonitor=", "core.splitIndex=false"}

// pipeWait bounds the wait for a child of git that keeps the pipes open after git has ended.
const pipeWait = 5 * time.Second

// Git describes where and how to run the git program.
type Git struct {
	// Dir is the working directory.
	Dir string
	// Env holds further variables, as NAME=value.
	Env []string
	// Config holds settings, as name=value.
	Config []string
	Stdin  string
	// Secrets are removed from the errors of CallRemote.
	Secrets []string
}

// WithInput returns a copy of g whose commands read stdin.
func (g Git) WithInput(stdin string) Git {
	g.Stdin = stdin
	return g
}

// Command prepares a command, for a caller that streams its output.
func (g Git) Command(ctx context.Context, args ...string) *exec.Cmd {
	var options []string
	for _, setting := range slices.Concat(fixedConfig, g.Config) {
		options = append(options, "-c", setting)
	}
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(droppedVariables, name)
	})

	cmd := exec.CommandContext(ctx, "git", append(options, args...)...)
	cmd.Dir = g.Dir
	cmd.Env = slices.Concat(inherited, fixedVariables, g.Env)
	cmd.Stdin = strings.NewReader(g.Stdin)
	cmd.WaitDelay = pipeWait
	return cmd
}

// Output runs a command that needs no network, and returns its standard output.
func (g Git) Output(ctx context.Context, args ...string) (string, error) {
	out, err := g.Command(ctx, args...).Output()
	if err != nil {
		var stderr []byte
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			stderr = exit.Stderr
		}
		return "", g.explain(ctx, args[0], err, stderr)
	}
	return string(out), nil
}

// Line is like Output, but drops the final newline.
func (g Git) Line(ctx context.Context, args ...string) (string, error) {
	out, err := g.Output(ctx, args...)
	return strings.TrimSuffix(out, "\n"), err
}

// OutputAndWarnings is like Output, but also returns the whole standard error of a command that succeeds.
func (g Git) OutputAndWarnings(ctx context.Context, args ...string) (out, warnings string, err error) {
	var stdout, stderr bytes.Buffer
	cmd := g.Command(ctx, args...)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := cmd.Run(); err != nil {
		return "", "", g.explain(ctx, args[0], err, stderr.Bytes())
	}
	return stdout.String(), stderr.String(), nil
}

// explain turns the error of a failed command into one for the user.
func (g Git) explain(ctx context.Context, command string, err error, stderr []byte) error {
	_, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, exec.ErrNotFound):
		return fault.WithFix(errors.New("this project needs git, which is not installed"), "install git")
	case exited:
		err = &commandError{cause: err, stderr: string(bytes.TrimSpace(stderr))}
	}
	err = fmt.Errorf("git %s in %s: %w", command, g.Dir, err)
	return fault.WithFix(err, "check that `git status` and `git fsck` work in the checkout")
}

// Records splits the output of a command that was given -z.
func Records(out string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for record := range strings.SplitSeq(out, "\x00") {
			if record != "" && !yield(record) {
				return
			}
		}
	}
}
