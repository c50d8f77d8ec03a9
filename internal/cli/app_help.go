package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/cli/report/screen"
	"github.com/ingot-ci/ingot/internal/fault"
)

// exampleMark separates a command's description from its examples, which are one to a line.
const exampleMark = "Example: "

// The library's own help does not fit a narrow terminal, and sorts categories by name.
func init() {
	cli.HelpPrinter = func(w io.Writer, _ string, cmd any) { printHelp(screen.New(w), cmd.(*cli.Command)) }
}

// category puts commands under one heading of the help.
func category(name string, commands ...*cli.Command) []*cli.Command {
	for _, cmd := range commands {
		cmd.Category = name
	}
	return commands
}

func examplesOf(cmd *cli.Command) []string {
	_, examples, _ := strings.Cut(cmd.Description, exampleMark)
	return strings.FieldsFunc(examples, func(r rune) bool { return r == '\n' })
}

// inheritExamples gives a command that has no example the examples of its subcommands.
func inheritExamples(cmd *cli.Command) {
	var examples []string
	for _, sub := range cmd.Commands {
		examples = append(examples, examplesOf(sub)...)
	}
	if len(examples) > 0 && len(examplesOf(cmd)) == 0 {
		cmd.Description = strings.TrimSpace(cmd.Description + "\n\n" + exampleMark + strings.Join(examples, "\n"))
	}
}

// showCommands is the action of a command that only groups others. An argument is then an unknown subcommand.
func showCommands(_ context.Context, cmd *cli.Command) error {
	if cmd.Args().Present() {
		var names []string
		for _, sub := range cmd.VisibleCommands() {
			names = append(names, sub.Name)
		}
		err := fmt.Errorf("%s has no command %q", cmd.FullName(), cmd.Args().First())
		return fault.Mistake(err, "choose from "+strings.Join(names, ", "))
	}
	if cmd.Root() == cmd {
		return cli.ShowRootCommandHelp(cmd)
	}
	return cli.ShowSubcommandHelp(cmd)
}

// describe returns a command's usage as a sentence, then a separator, and then its description without the examples.
func describe(cmd *cli.Command, separator string) string {
	first := min(1, len(cmd.Usage))
	sentence := strings.ToUpper(cmd.Usage[:first]) + cmd.Usage[first:] + "."
	description, _, _ := strings.Cut(cmd.Description, exampleMark)
	return strings.TrimSpace(sentence + separator + description)
}

func printHelp(out screen.Screen, cmd *cli.Command) {
	commands := slices.DeleteFunc(cmd.VisibleCommands(), func(sub *cli.Command) bool { return sub.Name == "help" })
	call := cmd.FullName() + " [FLAGS] " + cmd.ArgsUsage
	if len(commands) > 0 {
		call += "[COMMAND]"
	}
	out.Hang("Usage: ", call)

	text := describe(cmd, "\n")
	if out.IsTerminal() {
		text = strings.ReplaceAll(text, "\n", " ")
	}
	out.Hang("", "\n"+text)

	out.Heading("Example:")
	for _, example := range examplesOf(cmd) {
		// Examples are not wrapped here, so that each can be copied as one line.
		_, _ = fmt.Fprintln(out, " ", example)
	}
	printCommands(out, commands)
	printFlags(out, "Flags:", cmd.VisibleFlags())
	printFlags(out, "Inherited flags:", cmd.VisiblePersistentFlags())
}

// printCommands lists commands in their order, with a heading for each category.
func printCommands(out screen.Screen, commands []*cli.Command) {
	var terms [][2]string
	for i, sub := range commands {
		terms = append(terms, [2]string{fmt.Sprintf("%-11s", sub.Name), sub.Usage})
		if i+1 == len(commands) || commands[i+1].Category != sub.Category {
			out.Heading(cmp.Or(sub.Category, "Commands") + ":")
			out.Terms(terms)
			terms = nil
		}
	}
}

func printFlags(out screen.Screen, title string, flags []cli.Flag) {
	var terms [][2]string
	for _, flag := range flags {
		names, usage, repeatable := describeFlag(flag)
		if repeatable {
			usage += " (repeatable)"
		}
		terms = append(terms, [2]string{names, usage})
	}
	if len(terms) > 0 {
		out.Heading(title)
		out.Terms(terms)
	}
}

// describeFlag takes apart the library's line for a flag. That line repeats the names of a repeatable flag in brackets.
func describeFlag(flag cli.Flag) (names, usage string, repeatable bool) {
	names, usage, _ = strings.Cut(flag.String(), "\t")
	names, _, repeatable = strings.Cut(names, " [")
	return names, usage, repeatable
}
