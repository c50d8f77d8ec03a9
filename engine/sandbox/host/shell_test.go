package host

import (
	"slices"
	"strings"
	"testing"

	"github.com/ingot-ci/ingot/job"
)

func TestShellCall(t *testing.T) {
	options := strings.Join(powerShellOptions, " ")
	for _, c := range []struct{ system, present, shell, args, file string }{
		{"linux", "bash /bin/sh", "", "bash -eo pipefail", "script"},
		{"darwin", "/bin/sh", "", "/bin/sh -e", "script"},
		{"linux", "sh", "sh -ec", "sh -ec RUN", ""},
		{"linux", "bash", "bash --norc", "bash --norc", "script"},
		{"windows", "pwsh powershell bash", "", "pwsh " + options, "script.ps1"},
		{"windows", "powershell", "", "powershell " + options, "script.ps1"},
		{"windows", "PWSH.exe", "PWSH.exe -File", "PWSH.exe -File", "script.ps1"},
		{"windows", "cmd", "cmd /c", "cmd /c", "script.cmd"},
	} {
		call := newShellCall(c.system, &job.Step{Run: "RUN", Shell: strings.Fields(c.shell)}, func(name string) string {
			if slices.Contains(strings.Fields(c.present), name) {
				return name
			}
			return ""
		})
		if call.program != call.args[0] || strings.Join(call.args, " ") != c.args || call.file != c.file {
			t.Errorf("%+v: got %+v", c, call)
		}
	}
}
