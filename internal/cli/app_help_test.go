package cli

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/google/shlex"
	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/cli/report/screen"
)

// quietRoot returns the tree of commands, with their output discarded.
func quietRoot() *cli.Command {
	return (&app{stdout: io.Discard, screen: screen.New(io.Discard)}).root()
}

// eachCommand visits a command and the commands below it that are not hidden, each with the words that call it.
func eachCommand(path []string, cmd *cli.Command, visit func([]string, *cli.Command)) {
	path = append(slices.Clone(path), cmd.Name)
	visit(path, cmd)
	for _, sub := range cmd.Commands {
		if !sub.Hidden {
			eachCommand(path, sub, visit)
		}
	}
}

// parseExample returns the command that a line for a shell would call, with its arguments.
func parseExample(t *testing.T, example string) *cli.Command {
	t.Helper()
	words, err := shlex.Split(strings.NewReplacer("<(", "", ")", "").Replace(example))
	if err != nil || !slices.Contains(words, "ingot") {
		t.Fatalf("%q calls no ingot: %v", example, err)
	}
	words = words[slices.Index(words, "ingot"):]
	isRedirection := func(word string) bool { return word == "<" || word == ">" || word == "|" }
	if end := slices.IndexFunc(words, isRedirection); end >= 0 {
		words = words[:end]
	}

	var called *cli.Command
	root := quietRoot()
	eachCommand(nil, root, func(_ []string, cmd *cli.Command) {
		cmd.Action = func(_ context.Context, cmd *cli.Command) error {
			called = cmd
			return nil
		}
	})
	if err := root.Run(t.Context(), words); err != nil {
		t.Fatalf("%q: %v", example, err)
	}
	return called
}

func TestEachHelpHasAnExampleThatParses(t *testing.T) {
	eachCommand(nil, quietRoot(), func(path []string, cmd *cli.Command) {
		name := strings.Join(path, " ")
		t.Run(name, func(t *testing.T) {
			var help strings.Builder
			code := newProcess().run(t.Context(), append(path, "--help"), nil, &help, &help)
			if code != 0 || len(examplesOf(cmd)) == 0 {
				t.Fatalf("the help has no example, or exits with %d:\n%s", code, help.String())
			}
			if len(path) == 2 && cmd.Category == "" {
				t.Error("it has no category")
			}

			for _, example := range examplesOf(cmd) {
				called := parseExample(t, example)
				most := len(strings.Fields(called.ArgsUsage))
				least := most - strings.Count(called.ArgsUsage, "[")
				given := called.NArg()
				switch {
				case !strings.Contains(help.String(), "\n  "+example+"\n"):
					t.Errorf("the help does not show %q", example)
				case !strings.HasPrefix(called.FullName()+" ", name+" "):
					t.Errorf("%q calls %s", example, called.FullName())
				case given < least || given > most && !strings.Contains(called.ArgsUsage, "..."):
					t.Errorf("%q has %d arguments for %q", example, given, called.ArgsUsage)
				}
			}
		})
	})
}

func TestHelpForAnUnknownCommandIsAMistake(t *testing.T) {
	for _, call := range []string{"help nothing", "--help nothing", "admin help nothing", "run --help nothing"} {
		var output strings.Builder
		code := newProcess().run(t.Context(), strings.Fields("ingot "+call), nil, &output, &output)
		if code != int(exitMistake) || !strings.Contains(output.String(), "No help topic for 'nothing'") {
			t.Errorf("ingot %s exits with %d:\n%s", call, code, output.String())
		}
	}
}
