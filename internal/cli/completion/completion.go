// Package completion completes command lines for bash, zsh and fish. Each shell has a small script, which passes the
// line to a hidden command. That command answers from the definitions of the commands and flags.
package completion

import (
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/urfave/cli/v3"
)

// kind is the first line of an answer. It tells the script where the choices come from.
type kind string

const (
	// kindWords means that the answer lists the choices.
	kindWords kind = "words"
	// kindFiles and kindFolders leave the choices to the shell's own completion of paths.
	kindFiles   kind = "files"
	kindFolders kind = "folders"
)

// choice is a word that may come next. Its description may be empty.
type choice struct{ word, description string }

// Jobs returns the job names of the pipeline that the values of -C and -f select. Either value may be empty.
type Jobs func(dir, file string) []string

// commandLine is what the finished words of a line mean.
type commandLine struct {
	cmd *cli.Command
	// flags has the command's own flags, and those that it inherits.
	flags []cli.Flag
	// pendingFlag is the flag that waits for its value, or nil.
	pendingFlag cli.Flag
	// flagValues holds the value of each flag that has got one, by the flag's first name.
	flagValues map[string]string
	arguments  []string
	// flagsEnded is true after "--".
	flagsEnded bool
}

// parse reads the finished words that follow the program's name.
func parse(root *cli.Command, finished []string) *commandLine {
	line := &commandLine{cmd: root, flags: root.VisibleFlags(), flagValues: map[string]string{}}
	for _, word := range finished {
		line.add(word)
	}
	return line
}

func (l *commandLine) add(word string) {
	subcommand := l.cmd.Command(word)
	switch {
	case l.pendingFlag != nil:
		l.setPendingFlag(word)
	case word == "--":
		l.flagsEnded = true
	case l.isFlag(word):
		name, value, hasValue := strings.Cut(word, "=")
		l.pendingFlag = l.flagWithValue(name)
		if l.pendingFlag != nil && hasValue {
			l.setPendingFlag(value)
		}
	case word == "help" && len(l.cmd.Commands) > 0:
		// The word changes nothing, since the same subcommands may follow it.
	case subcommand != nil && len(l.arguments) == 0:
		inherited := slices.DeleteFunc(l.flags, isLocal)
		l.cmd = subcommand
		l.flags = append(subcommand.VisibleFlags(), inherited...)
	default:
		l.arguments = append(l.arguments, word)
	}
}

func (l *commandLine) setPendingFlag(value string) {
	l.flagValues[l.pendingFlag.Names()[0]] = value
	l.pendingFlag = nil
}

// isLocal reports whether a flag is kept from subcommands.
func isLocal(flag cli.Flag) bool {
	local, ok := flag.(cli.LocalFlag)
	return ok && local.IsLocal()
}

func (l *commandLine) isFlag(word string) bool { return !l.flagsEnded && strings.HasPrefix(word, "-") }

// flagWithValue returns the flag that a word such as "--file" names, or nil if there is none or it takes no value.
func (l *commandLine) flagWithValue(word string) cli.Flag {
	name := strings.TrimLeft(word, "-")
	for _, flag := range l.flags {
		documented, ok := flag.(cli.DocGenerationFlag)
		if ok && documented.TakesValue() && slices.Contains(flag.Names(), name) {
			return flag
		}
	}
	return nil
}

func usageOf(flag cli.Flag) string {
	if documented, ok := flag.(cli.DocGenerationFlag); ok {
		return documented.GetUsage()
	}
	return ""
}

// complete returns what may stand in the place of the unfinished word, or of its part after "--flag=".
func (l *commandLine) complete(unfinished string, jobs Jobs) (kind, []choice) {
	name, _, hasValue := strings.Cut(unfinished, "=")
	if l.pendingFlag == nil && l.isFlag(name) && hasValue {
		l.pendingFlag = l.flagWithValue(name)
	}

	switch {
	case l.pendingFlag != nil:
		return l.completeValue(flagPlaceholder(l.pendingFlag), jobs)
	case l.isFlag(unfinished):
		return kindWords, l.flagChoices()
	case len(l.cmd.Commands) > 0 && len(l.arguments) == 0:
		return kindWords, l.subcommandChoices()
	}
	return l.completeValue(l.argumentPlaceholder(), jobs)
}

func (l *commandLine) flagChoices() []choice {
	var choices []choice
	for _, flag := range l.flags {
		description := strings.ReplaceAll(usageOf(flag), "`", "")
		for _, name := range flag.Names() {
			dashes := "--"
			if len(name) == 1 {
				dashes = "-"
			}
			choices = append(choices, choice{word: dashes + name, description: description})
		}
	}
	return choices
}

func (l *commandLine) subcommandChoices() []choice {
	var choices []choice
	for _, subcommand := range l.cmd.VisibleCommands() {
		choices = append(choices, choice{word: subcommand.Name, description: subcommand.Usage})
	}
	return choices
}

// flagPlaceholder returns the word that stands for a flag's value in the help. The usage has it in backquotes.
func flagPlaceholder(flag cli.Flag) string {
	_, rest, _ := strings.Cut(usageOf(flag), "`")
	placeholder, _, _ := strings.Cut(rest, "`")
	return placeholder
}

// argumentPlaceholder returns the word that stands for the next argument in the help, or "" if none may follow.
func (l *commandLine) argumentPlaceholder() string {
	placeholders := strings.Fields(l.cmd.ArgsUsage)
	index := len(l.arguments)
	if index >= len(placeholders) {
		lastRepeats := strings.Contains(l.cmd.ArgsUsage, "...")
		if !lastRepeats {
			return ""
		}
		index = len(placeholders) - 1
	}
	return strings.Trim(placeholders[index], "[.]")
}

// completeValue returns the choices for a value, by its placeholder in the help, such as JOB or bash|zsh|fish.
func (l *commandLine) completeValue(placeholder string, jobs Jobs) (kind, []choice) {
	var words []string
	first, _, hasAlternatives := strings.Cut(placeholder, "|")
	switch {
	case first == "FILE" || first == "PATH":
		return kindFiles, nil
	case first == "DIR":
		return kindFolders, nil
	case first == "JOB":
		words = jobs(expandPath(l.flagValues["directory"]), expandPath(l.flagValues["file"]))
	case hasAlternatives && placeholder == strings.ToLower(placeholder):
		words = strings.Split(placeholder, "|")
	}

	var choices []choice
	for _, word := range words {
		// A line of the answer cannot hold a control character, and a terminal would obey one.
		if !slices.Contains(l.arguments, word) && !strings.ContainsFunc(word, unicode.IsControl) {
			choices = append(choices, choice{word: word})
		}
	}
	return kindWords, choices
}

// expandPath expands "~" and variables in a path, which the shell has not yet done. It runs no command.
func expandPath(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		path = "$HOME" + path[1:]
	}
	return os.ExpandEnv(path)
}
