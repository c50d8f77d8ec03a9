package runner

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
	// byteOrderMark is how Windows PowerShell knows UTF-8, and it writes one too.
	byteOrderMark = "\ufeff"
	// The prologue shares the script's first line, so that errors have the right numbers.
	// Windows PowerShell would append UTF-16 to $INGOT_ENV.
	powerShellPrologue = byteOrderMark +
		`$ErrorActionPreference = 'Stop'; $PSDefaultParameterValues['Out-File:Encoding'] = 'utf8'; `
	powerShellEpilogue = "\nif (Test-Path -LiteralPath variable:LASTEXITCODE) { exit $LASTEXITCODE }\n"
)

var (
	powerShellOptions = []string{"-NoLogo", "-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-File"}
	// takesText matches an option such as -c or -ec.
	takesText = regexp.MustCompile(`^-([^-].*)?c$`)
)

// shellCall is how a step's script is run on the host.
type shellCall struct {
	// program is empty where the machine lacks the shell.
	program string
	args    []string
	// Unless file is empty, the script goes into a file of that name, whose path ends the arguments.
	file, script string
}

// newShellCall takes a way to find a program, which returns "" for a missing one.
func newShellCall(system string, step *job.Step, find func(name string) string) shellCall {
	shell := slices.Clone(step.Shell)
	switch {
	case len(shell) > 0:
	case system == "windows" && find("pwsh") != "":
		shell = []string{"pwsh"}
	case system == "windows":
		shell = []string{"powershell"}
	case find("bash") != "":
		shell = []string{"bash", "-eo", "pipefail"}
	default:
		shell = []string{"/bin/sh", "-e"}
	}
	call := shellCall{program: find(shell[0]), args: shell, file: "script", script: step.Run + "\n"}
	switch name := strings.TrimSuffix(strings.ToLower(filepath.Base(shell[0])), ".exe"); {
	case takesText.MatchString(shell[len(shell)-1]):
		call.args = append(call.args, step.Run)
		call.file = ""
	case system != "windows":
	// These refuse a file with another ending.
	case name == "cmd":
		call.file, call.script = "script.cmd", strings.ReplaceAll(call.script, "\n", "\r\n")
	case name == "pwsh" || name == "powershell":
		call.file = "script.ps1"
		call.script = powerShellPrologue + step.Run + powerShellEpilogue
		if len(shell) == 1 {
			call.args = slices.Concat(shell, powerShellOptions)
		}
	}
	return call
}

// findProgram looks as a step's own shell would: in its PATH, and from its workdir.
func findProgram(name, workdir string, env []string) string {
	folders := []string{""}
	if filepath.Base(name) == name {
		var list string
		for _, variable := range env {
			if key, value, _ := strings.Cut(variable, "="); sameVariable(key, "PATH") {
				list = value
			}
		}
		folders = filepath.SplitList(cmp.Or(list, "/usr/local/bin:/usr/bin:/bin"))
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
