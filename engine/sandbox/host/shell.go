package host

import (
	"cmp"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/job"
)

const (
	// powerShellPrologue starts with a byte order mark, by which Windows PowerShell knows UTF-8. It stops a script at
	// its first error, and keeps Windows PowerShell from appending UTF-16 to $INGOT_ENV. It shares the script's first
	// line, so that errors have the right line numbers.
	powerShellPrologue = "\ufeff" +
		`$ErrorActionPreference = 'Stop'; $PSDefaultParameterValues['Out-File:Encoding'] = 'utf8'; `
	powerShellEpilogue = "\nif (Test-Path -LiteralPath variable:LASTEXITCODE) { exit $LASTEXITCODE }\n"

	defaultPath = "/usr/local/bin:/usr/bin:/bin"
)

var (
	powerShellOptions = []string{"-NoLogo", "-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-File"}
	// takesText matches an option after which a shell expects the script itself, such as -c or -ec.
	takesText = regexp.MustCompile(`^-([^-].*)?c$`)
)

// shellCall is the command that runs a step's script.
type shellCall struct {
	// program is empty where the machine lacks the shell.
	program string
	args    []string
	// Unless file is empty, the script goes into a file of that name, whose path is the last argument.
	file, script string
}

// newShellCall returns the command for a step on a system, as runtime.GOOS names it. Find returns the path of a
// program, or "" for a missing one.
func newShellCall(system string, step *job.Step, find func(name string) string) shellCall {
	shell := slices.Clone(step.Shell)
	if len(shell) == 0 {
		shell = defaultShell(system, find)
	}
	call := shellCall{program: find(shell[0]), args: shell, file: "script", script: step.Run + "\n"}
	if takesText.MatchString(shell[len(shell)-1]) {
		call.args = append(call.args, step.Run)
		call.file = ""
		return call
	}
	if system != "windows" {
		return call
	}

	// The shells of Windows refuse a file that lacks their own extension.
	switch strings.TrimSuffix(strings.ToLower(filepath.Base(shell[0])), ".exe") {
	case "cmd":
		call.file = "script.cmd"
		call.script = strings.ReplaceAll(call.script, "\n", "\r\n")
	case "pwsh", "powershell":
		call.file = "script.ps1"
		call.script = powerShellPrologue + step.Run + powerShellEpilogue
		if len(shell) == 1 {
			call.args = slices.Concat(shell, powerShellOptions)
		}
	}
	return call
}

func defaultShell(system string, find func(name string) string) []string {
	switch {
	case system == "windows" && find("pwsh") != "":
		return []string{"pwsh"}
	case system == "windows":
		return []string{"powershell"}
	case find("bash") != "":
		return []string{"bash", "-eo", "pipefail"}
	default:
		return []string{"/bin/sh", "-e"}
	}
}

// findProgram looks for a program as a step's own shell would: in the step's PATH, and from its workdir. It returns ""
// if there is none.
func findProgram(name, workdir string, env []string) string {
	folders := []string{""}
	if filepath.Base(name) == name {
		folders = searchPath(env)
	}
	for _, folder := range folders {
		candidate := filepath.Join(folder, name)
		if !filepath.IsAbs(candidate) {
			candidate = filepath.Join(workdir, candidate)
		}
		if program, err := exec.LookPath(candidate); err == nil {
			return program
		}
	}
	return ""
}

// searchPath returns the folders of the last PATH among the given variables.
func searchPath(env []string) []string {
	var list string
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		if sameVariable(name, "PATH") {
			list = value
		}
	}
	return filepath.SplitList(cmp.Or(list, defaultPath))
}
