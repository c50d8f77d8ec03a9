package cachemount

import (
	"regexp"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/job"
)

// A step's script is of one of three kinds:
//
//   - It calls a known builder, such as make, and is assumed to replace that builder's output.
//   - It is plain: it calls only shell utilities, installers and go. The caches of those tools keep each version under
//     a name of its own, and a utility writes only where the script tells it to.
//   - It calls any other program, which may be a wrapper around a build. The daemon watches what such a step does.

var (
	// trustsMtimes matches the tools that consider a file up to date by its mtime alone, regardless of who built it and
	// how.
	trustsMtimes = regexp.MustCompile(`\b(g?make|cmake|meson|ninja)\b`)
	// cargoBuild matches the commands of cargo that may replace their output in a cache mount.
	cargoBuild = regexp.MustCompile(`\bcargo\s+(\+\S+\s+)?(build|test|install)\b`)
	// shellScript matches the end of a shell script's name.
	shellScript = regexp.MustCompile(`\.(ba)?sh\b`)

	// utility matches a command that starts no other program, and keeps nothing in a cache mount by itself.
	utility = regexp.MustCompile(`^(\[\[?|:|cat|cd|chmod|cmp|command -v|cp|curl|date|diff|echo|exit|export|false|` +
		`for|grep|head|ln|ls|mkdir|mv|printf|pwd|rm|rmdir|seq|set|sleep|tail|tee|test|touch|true|wc|wget)(\s|$)`)
	// installer matches a command whose cache keeps all versions side by side.
	installer = regexp.MustCompile(`^(go (mod|build|test|vet|list|env|version)|gofmt|npm (ci|install)|` +
		`(yarn|pnpm|bundle|composer|poetry) install|(python3? -m |uv )?pip3? install|uv sync|cargo fetch|` +
		`corepack enable|apt-get (update|install)|apk add)(\s|$)`)
	// installTarget matches the path of a folder that holds one installed version of each dependency.
	installTarget = regexp.MustCompile(`/(node_modules|\.?venv|site-packages|vendor)(/|$)`)

	// substitution matches an innermost command substitution. Its group is the commands.
	substitution = regexp.MustCompile(`\$\(([^()]*)\)`)
	// notCommands matches a line of comment, and the copy of a file descriptor as in 2>&1.
	notCommands = regexp.MustCompile(`(?m)^\s*#.*|[<>]&[\d-]`)
	// separator matches what ends a command.
	separator = regexp.MustCompile("[;&|()`\n]")
	// beforeCommand matches the reserved words and the assignments that may precede a command's name.
	beforeCommand = regexp.MustCompile(`^\s*((if|then|elif|else|fi|while|until|do|done|[!{}]|\w+=\S*)(\s+|$))*`)
)

func callsMake(step job.Step) bool { return trustsMtimes.MatchString(step.Run) }

// callsBuilder reports whether a step's script calls a tool that is known to keep its output up to date in place.
func callsBuilder(step job.Step) bool {
	return callsMake(step) || cargoBuild.MatchString(step.Run) || shellScript.MatchString(step.Run)
}

// MayBuild reports whether a step of a job calls any program that may keep its output in one of the job's cache
// mounts. It is false only for a plain script.
func MayBuild(spec *job.Spec, step job.Step) bool {
	installsIntoMount := slices.ContainsFunc(spec.Sandbox.Caches, func(mount job.Cache) bool {
		return installTarget.MatchString(mount.Path)
	})
	isOtherProgram := func(command string) bool {
		if installer.MatchString(command) {
			return installsIntoMount
		}
		return !utility.MatchString(command)
	}
	return callsBuilder(step) || slices.ContainsFunc(commandsOf(step.Run), isOtherProgram)
}

// commandsOf splits a script into its commands, each from its name on. It knows nothing of quotes, so it may return
// text that is no command, which then counts as another program.
func commandsOf(script string) []string {
	script = notCommands.ReplaceAllString(strings.ReplaceAll(script, "\\\n", " "), "")
	var substituted []string
	for depth := 0; depth < maxNesting && substitution.MatchString(script); depth++ {
		for _, match := range substitution.FindAllStringSubmatch(script, -1) {
			substituted = append(substituted, match[1])
		}
		script = substitution.ReplaceAllString(script, "_")
	}

	var commands []string
	for _, part := range separator.Split(strings.Join(append(substituted, script), "\n"), -1) {
		if command := beforeCommand.ReplaceAllString(part, ""); command != "" {
			commands = append(commands, command)
		}
	}
	return commands
}

// namesMount reports whether a step's script names the path of a cache mount, itself or through a variable.
func namesMount(spec *job.Spec, step job.Step) bool {
	text := step.Run
	for name, value := range step.Env {
		if strings.Contains(step.Run, "$"+name) || strings.Contains(step.Run, "${"+name) {
			text += " " + value
		}
	}
	isNamed := func(mount job.Cache) bool { return strings.Contains(text, mount.Path) }
	return slices.ContainsFunc(spec.Sandbox.Caches, isNamed)
}
