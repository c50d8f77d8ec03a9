package cli

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/cli/completion"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/local"
	"github.com/ingot-ci/ingot/internal/project"
)

func (a *app) completionCommand() *cli.Command {
	return &cli.Command{
		Name:      "completion",
		Usage:     "Print a script that completes commands, flags and job names",
		ArgsUsage: "bash|zsh|fish",
		Description: "Have the shell load it at its start: zsh after compinit, " +
			"and fish with `ingot completion fish | source`.\n\n" +
			"Example: source <(ingot completion bash)",
		Action: func(_ context.Context, cmd *cli.Command) error {
			if err := wantArgs(cmd, 1, 1); err != nil {
				return err
			}
			script, found := completion.Script(cmd.Args().First())
			if !found {
				return fault.Mistake(fmt.Errorf("there is no completion for %q", cmd.Args().First()),
					"choose from bash, zsh, fish")
			}
			_, err := a.stdout.Write(script)
			return err
		},
	}
}

// completeCommand returns the hidden command that the completion scripts call. Its arguments are the line up to the
// cursor and, from bash, the part of that line which is to be replaced.
func (a *app) completeCommand() *cli.Command {
	return &cli.Command{Name: completion.Command, Hidden: true, SkipFlagParsing: true, Action: a.complete}
}

func (a *app) complete(ctx context.Context, cmd *cli.Command) error {
	jobNames := func(dir, file string) []string {
		here, err := project.Find(dir, file)
		if err != nil {
			return nil
		}
		return local.JobNames(ctx, here)
	}

	line := cmd.Args().First()
	if cmd.NArg() > 1 {
		return a.printf("%s\n", completion.AnswerBash(cmd.Root(), line, cmd.Args().Get(1), jobNames))
	}
	return a.printf("%s\n", completion.Answer(cmd.Root(), line, jobNames))
}
