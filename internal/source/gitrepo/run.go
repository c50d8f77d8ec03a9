package gitrepo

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

// Git hooks and aliases export these. They would point git at the wrong
// repository, or change what a path means.
var repositoryVariables = []string{
	"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX", "GIT_NAMESPACE", "GIT_CONFIG",
	"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH", "GIT_SHALLOW_FILE",
	"GIT_ATTR_SOURCE",
	"GIT_LITERAL_PATHSPECS", "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS",
}

var fixedVariables = []string{
	// Otherwise `git status` rewrites the index, and a partial clone fetches.
	"GIT_OPTIONAL_LOCKS=0", "GIT_NO_LAZY_FETCH=1",
	// With replacements or grafts, one id means other files in another clone.
	"GIT_NO_REPLACE_OBJECTS=1", "GIT_GRAFT_FILE=/dev/null/none",
	"GIT_TERMINAL_PROMPT=0",
}

// Hooks, a file monitor and a split index all write into the repository.
var fixedConfig = []string{"core.hooksPath=/dev/null", "core.fsmonitor=", "core.splitIndex=false"}

// git says where and how to run the program.
type git struct {
	dir         string
	env, config []string
	stdin       string
	// secrets are taken out of what a remote says.
	secrets []string
}

func (g git) command(ctx context.Context, args ...string) *exec.Cmd {
	var options []string
	for _, setting := range slices.Concat(fixedConfig, g.config) {
		options = append(options, "-c", setting)
	}
	cmd := exec.CommandContext(ctx, "git", append(options, args...)...)
	cmd.Dir = g.dir
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(repositoryVariables, name)
	})
	cmd.Env = slices.Concat(inherited, fixedVariables, g.env)
	cmd.Stdin = strings.NewReader(g.stdin)
	// A child of git may keep the pipes open after git has ended.
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

func (g git) output(ctx context.Context, args ...string) (string, error) {
	out, err := g.command(ctx, args...).Output()
	var stderr []byte
	if exit, exited := errors.AsType[*exec.ExitError](err); exited {
		stderr = exit.Stderr
	}
	if err != nil {
		return "", g.explain(ctx, args[0], err, stderr)
	}
	return string(out), nil
}

// outputAndWarnings also returns all that a command says on standard error when it succeeds.
func (g git) outputAndWarnings(ctx context.Context, args ...string) (out, warnings string, err error) {
	var stdout, stderr bytes.Buffer
	cmd := g.command(ctx, args...)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := cmd.Run(); err != nil {
		return "", "", g.explain(ctx, args[0], err, stderr.Bytes())
	}
	return stdout.String(), stderr.String(), nil
}

// explain words the error of a command that has failed.
func (g git) explain(ctx context.Context, command string, err error, stderr []byte) error {
	_, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, exec.ErrNotFound):
		return fault.WithFix(errors.New("this project needs git, which is not installed"), "install git")
	case exited:
		err = fmt.Errorf("%w: %s", err, bytes.TrimSpace(stderr))
	}
	err = fmt.Errorf("git %s in %s: %w", command, g.dir, err)
	return fault.WithFix(err, "check that `git status` and `git fsck` work in the checkout")
}

// line is output without its final newline.
func (g git) line(ctx context.Context, args ...string) (string, error) {
	out, err := g.output(ctx, args...)
	return strings.TrimSuffix(out, "\n"), err
}

func (g git) withInput(stdin string) git {
	g.stdin = stdin
	return g
}

// exitCode is positive if the error is that git ran and refused.
func exitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return 0
}

// records splits the output of a command that was given -z.
func records(out string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for record := range strings.SplitSeq(out, "\x00") {
			if record != "" && !yield(record) {
				return
			}
		}
	}
}
