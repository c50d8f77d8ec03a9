package pipeline

import (
	"path"
	"regexp"
	"slices"
	"sync"
)

// These patterns describe only the plainest shell syntax. A script with a pipe, a redirection or any other command
// does not match them.
const (
	shellWord = `(?:"(?:\\.|[^"\\])*"|'[^']*'|\$\([^()]*\)|\\.|[^\s;&|<>()#'"\\])+`
	// shellSetter is a command that only changes the shell's own state. It leaves out the forms that print something,
	// such as export without an argument, or with -p.
	shellSetter = `(?:cd|pushd|popd)(?:[ \t]+` + shellWord + `)?` +
		`|(?:export|unset|umask)(?:[ \t]+\w(?:` + shellWord + `)?)+` +
		`|set(?:[ \t]+(?:[-+][a-np-z]+|[-+][a-z]*o[ \t]+\w+))+` +
		`|(?:source|\.)[ \t]+\S*/bin/activate` +
		`|[A-Za-z_]\w*=(?:` + shellWord + `)?`
	shellSeparator = `(?:[ \t]*(?:&&|;|\n|#[^\n]*\n))`
)

var posixShells = []string{"sh", "bash", "dash", "ash", "ksh", "zsh"}

// onlySetters matches a script of nothing but shellSetter commands. It is compiled at its first use, so that it does
// not slow the start of every command.
var onlySetters = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^` + shellSeparator + `*(?:[ \t]*(?:` + shellSetter + `)` + shellSeparator + `+)+$`)
})

// warnOfIdleStep warns of a step that only changes its own shell, as `cd web` does. Its author probably knows a CI
// system whose steps share one shell, where the next step would start in that folder.
func (d *decoder) warnOfIdleStep(step *Step) {
	// A longer script is not worth the time that matching takes.
	const maxLength = 2000
	hasPOSIXShell := len(step.Shell) == 0 || slices.Contains(posixShells, path.Base(step.Shell[0]))
	if !hasPOSIXShell || len(step.Run) > maxLength {
		return
	}
	if onlySetters().MatchString(step.Run + "\n") {
		d.warn(step.Pos, "this step does nothing for the later ones, as cd, export and the like end with it",
			`set workdir or env, join it to the next step, or write: echo "NAME=value" >> "$INGOT_ENV"`)
	}
}
