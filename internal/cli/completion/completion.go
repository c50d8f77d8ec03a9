// Package completion says what may come next on a command line, for the shells' scripts.
package completion

import (
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/urfave/cli/v3"
)

// kind says who has the choices: the answer, or the shell's own completion of paths.
type kind string

const (
	words   kind = "words"
	files   kind = "files"
	folders kind = "folders"
)

type choice struct{ word, meaning string }

// Jobs returns the job names of the pipeline that -C and -f pick. Either may be empty.
type Jobs func(dir, file string) []string

// call is what the finished words of a line say.
type call struct {
	cmd *cli.Command
	// flags has the command's own and those that it inherits.
	flags []cli.Flag
	// open is the flag that waits for its value.
	open      cli.Flag
	values    map[string]string
	arguments []string
	// literal is true after "--".
	literal bool
}

func read(root *cli.Command, finished []string) *call {
	c := &call{cmd: root, flags: root.VisibleFlags(), values: map[string]string{}}
	for _, word := range finished {
		switch sub := c.cmd.Command(word); {
		case c.open != nil:
			c.values[c.open.Names()[0]] = word
			c.open = nil
		case word == "--":
			c.literal = true
		case c.isFlag(word):
			name, value, joined := strings.Cut(word, "=")
			c.open = c.valued(name)
			if c.open != nil && joined {
				c.values[c.open.Names()[0]] = value
				c.open = nil
			}
		case word == "help" && len(c.cmd.Commands) > 0:
			// The same commands follow it.
		case sub != nil && len(c.arguments) == 0:
			c.cmd, c.flags = sub, append(sub.VisibleFlags(), slices.DeleteFunc(c.flags, isLocal)...)
		default:
			c.arguments = append(c.arguments, word)
		}
	}
	return c
}

func isLocal(flag cli.Flag) bool {
	local, ok := flag.(cli.LocalFlag)
	return ok && local.IsLocal()
}

func (c *call) isFlag(word string) bool { return !c.literal && strings.HasPrefix(word, "-") }

// valued returns the flag of that name if it takes a value.
func (c *call) valued(name string) cli.Flag {
	for _, flag := range c.flags {
		if doc, ok := flag.(cli.DocGenerationFlag); ok &&
			doc.TakesValue() && slices.Contains(flag.Names(), strings.TrimLeft(name, "-")) {
			return flag
		}
	}
	return nil
}

func usage(flag cli.Flag) string {
	if doc, ok := flag.(cli.DocGenerationFlag); ok {
		return doc.GetUsage()
	}
	return ""
}

// next returns what may stand in the place of the unfinished word, or of its part after "--flag=".
func (c *call) next(unfinished string, jobs Jobs) (_ kind, choices []choice) {
	if name, _, joined := strings.Cut(unfinished, "="); c.open == nil && c.isFlag(name) && joined {
		c.open = c.valued(name)
	}
	switch {
	case c.open != nil:
		_, placeholder, _ := strings.Cut(usage(c.open), "`")
		placeholder, _, _ = strings.Cut(placeholder, "`")
		return c.fill(placeholder, jobs)
	case c.isFlag(unfinished):
		for _, flag := range c.flags {
			for _, name := range flag.Names() {
				choices = append(choices,
					choice{"--"[:min(len(name), 2)] + name, strings.ReplaceAll(usage(flag), "`", "")})
			}
		}
	case len(c.cmd.Commands) > 0 && len(c.arguments) == 0:
		for _, sub := range c.cmd.VisibleCommands() {
			choices = append(choices, choice{sub.Name, sub.Usage})
		}
	default:
		places := strings.Fields(c.cmd.ArgsUsage)
		if n := len(c.arguments); n < len(places) || strings.Contains(c.cmd.ArgsUsage, "...") {
			return c.fill(strings.Trim(places[min(n, len(places)-1)], "[.]"), jobs)
		}
	}
	return words, choices
}

// fill goes by the word that stands for a value in the help, such as JOB or bash|zsh|fish.
func (c *call) fill(placeholder string, jobs Jobs) (_ kind, choices []choice) {
	var names []string
	switch first, _, several := strings.Cut(placeholder, "|"); {
	case first == "FILE" || first == "PATH":
		return files, nil
	case first == "DIR":
		return folders, nil
	case first == "JOB":
		names = jobs(expand(c.values["directory"]), expand(c.values["file"]))
	case several && placeholder == strings.ToLower(placeholder):
		names = strings.Split(placeholder, "|")
	}
	for _, name := range names {
		// A line of the answer cannot hold a control character, and a terminal would obey it.
		if !slices.Contains(c.arguments, name) && !strings.ContainsFunc(name, unicode.IsControl) {
			choices = append(choices, choice{word: name})
		}
	}
	return words, choices
}

// expand does to a path what the shell has yet to do. It runs nothing.
func expand(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		path = "$HOME" + path[1:]
	}
	return os.ExpandEnv(path)
}
