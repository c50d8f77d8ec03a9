package pipeline

import (
	"path"
	"regexp"
	"slices"
	"sync"
)

// These describe only the plainest shell. A script with a pipe, a redirection or any other command does not match.
const (
	shellWord = `(?:"(?:\\.|[^"\\])*"|'[^']*'|\$\([^()]*\)|\\.|[^\s;&|<>()#'"\\])+`
	// Without an argument, or with an option such as -p, most of these would print something.
	shellSetter = `(?:cd|pushd|popd)(?:[ \t]+` + shellWord + `)?` +
		`|(?:export|unset|umask)(?:[ \t]+\w(?:` + shellWord + `)?)+` +
		`|set(?:[ \t]+(?:[-+][a-np-z]+|[-+][a-z]*o[ \t]+\w+))+` +
		`|(?:source|\.)[ \t]+\S*/bin/activate` +
		`|[A-Za-z_]\w*=(?:` + shellWord + `)?`
	shellSeparator = `(?:[ \t]*(?:&&|;|\n|#[^\n]*\n))`
)

var posixShells = []string{"sh", "bash", "dash", "ash", "ksh", "zsh"}

// onlySetters is compiled at its first use, so that it does not slow the start of every command.
var onlySetters = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^` + shellSeparator + `*(?:[ \t]*(?:` + shellSetter + `)` + shellSeparator + `+)+$`)
})

// checkIdle warns of a step that only changes its own shell. In systems whose steps
// share one shell, the next step would start in that folder or have that variable.
func (d *decoder) checkIdle(step *Step) {
	const maxLength = 2000
	if len(step.Shell) > 0 && !slices.Contains(posixShells, path.Base(step.Shell[0])) {
		return
	}
	if len(step.Run) <= maxLength && onlySetters().MatchString(step.Run+"\n") {
		d.warn(step.Pos, "this step does nothing for the later ones, as cd, export and the like end with it",
			`set workdir or env, join it to the next step, or write: echo "NAME=value" >> "$INGOT_ENV"`)
	}
}
