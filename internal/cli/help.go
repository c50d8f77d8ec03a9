package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/cli/report"
)

// exampleMark is in each description, before its examples, of which each has a line.
const exampleMark = "Example: "

// The library's own help fits no narrow terminal, and sorts categories by name.
func init() {
	cli.HelpPrinter = func(w io.Writer, _ string, cmd any) { printHelp(report.NewScreen(w), cmd.(*cli.Command)) }
}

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

// lendExamples gives a command that only groups others the examples of those.
func lendExamples(cmd *cli.Command) {
	var examples []string
	for _, sub := range cmd.Commands {
		examples = append(examples, examplesOf(sub)...)
	}
	if len(examples) > 0 && len(examplesOf(cmd)) == 0 {
		cmd.Description = strings.TrimSpace(cmd.Description + "\n\n" + exampleMark + strings.Join(examples, "\n"))
	}
}

func printHelp(out report.Screen, cmd *cli.Command) {
	commands := slices.DeleteFunc(cmd.VisibleCommands(), func(sub *cli.Command) bool { return sub.Name == "help" })
	call := cmd.FullName() + " [FLAGS] " + cmd.ArgsUsage
	if len(commands) > 0 {
		call += "[COMMAND]"
	}
	out.Hang("Usage: ", call)
	text, _, _ := strings.Cut(cmd.Description, exampleMark)
	text = strings.TrimSpace(strings.ToUpper(cmd.Usage[:min(1, len(cmd.Usage))]) + cmd.Usage[min(1,
		len(cmd.Usage)):] + ".\n" + text)
	if out.IsTerminal() {
		text = strings.ReplaceAll(text, "\n", " ")
	}
	out.Hang("", "\n"+text)
	out.Heading("Example:")
	for _, example := range examplesOf(cmd) {
		// Left to the terminal to wrap, it can still be copied.
		_, _ = fmt.Fprintln(out, " ", example)
	}
	printCommands(out, commands)
	printFlags(out, "Flags:", cmd.VisibleFlags())
	printFlags(out, "Inherited flags:", cmd.VisiblePersistentFlags())
}

func printCommands(out report.Screen, commands []*cli.Command) {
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

func printFlags(out report.Screen, title string, flags []cli.Flag) {
	var terms [][2]string
	for _, flag := range flags {
		names, usage, _ := strings.Cut(flag.String(), "\t")
		if once, _, repeats := strings.Cut(names, " ["); repeats {
			names = once
			usage = usage + " (repeatable)"
		}
		terms = append(terms, [2]string{names, usage})
	}
	if len(terms) > 0 {
		out.Heading(title)
		out.Terms(terms)
	}
}
