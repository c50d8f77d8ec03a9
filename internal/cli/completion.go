package cli

import (
	"context"
	"fmt"
	"io/fs"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/cli/completion"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/project"
	"github.com/ingot-ci/ingot/pipeline"
)

func (a *app) completionCommand() *cli.Command {
	return &cli.Command{
		Name:      "completion",
		Usage:     "Print a script that completes commands, flags and job names",
		ArgsUsage: "bash|zsh|fish",
		Description: "Have the shell load it at its start: zsh after compinit, and fish with `ingot completion fish | source`.\n\n" +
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

// completeCommand takes the line up to the cursor and, from bash, the part of it that is to be replaced.
func (a *app) completeCommand() *cli.Command {
	return &cli.Command{
		Name:            completion.Command,
		Hidden:          true,
		SkipFlagParsing: true,
		Action: func(ctx context.Context, cmd *cli.Command) error {
			jobs := func(dir, file string) []string { return jobNames(ctx, dir, file) }
			var answer string
			if cmd.NArg() > 1 {
				answer = completion.AnswerBash(cmd.Root(), cmd.Args().First(), cmd.Args().Get(1), jobs)
			} else {
				answer = completion.Answer(cmd.Root(), cmd.Args().First(), jobs)
			}
			_, err := fmt.Fprintln(a.stdout, answer)
			return err
		},
	}
}

// jobNames returns what can be made out with no network, whatever is wrong with the pipeline.
func jobNames(ctx context.Context, dir, file string) (names []string) {
	here, err := project.Find(dir, file)
	if err != nil {
		return nil
	}
	l := &loaded{Project: here, includes: map[images.Include]string{}}
	l.lock, err = here.ReadLock()
	if err != nil {
		l.lock = &images.Lock{}
	}
	plan, _, err := here.Load(pipeline.Source{Remote: func(url, ref string) (fs.FS, error) {
		include := images.Include{URL: url, Ref: ref}
		files, _, err := l.include(ctx, loading{}, include, l.lock.Includes[include], true)
		return files, err
	}})
	if err != nil || plan == nil {
		return nil
	}
	for _, j := range plan.Jobs {
		names = append(names, j.Group, j.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
