package agent

import (
	"fmt"
	"strings"
)

// unitWord keeps systemd from splitting a word, or expanding its specifiers.
func unitWord(word string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%", "\n", `\n`, "\r", `\r`).Replace(word) + `"`
}

// Unit returns a systemd service that runs a command with some variables, each as NAME=VALUE.
func Unit(name string, command, environment []string, forUser bool) string {
	var start, variables strings.Builder
	for _, word := range command {
		start.WriteString(" " + strings.ReplaceAll(unitWord(word), "$", "$$"))
	}
	for _, variable := range environment {
		variables.WriteString("Environment=" + unitWord(variable) + "\n")
	}
	target := "multi-user.target"
	if forUser {
		target = "default.target"
	}
	return fmt.Sprintf(`[Unit]
Description=Ingot agent %s
Wants=network-online.target
After=network-online.target

[Service]
ExecStart=%s
%sRestart=on-failure
RestartSec=5
# An agent that is revoked or misconfigured stays down.
RestartPreventExitStatus=2
# Only the listener gets TERM, and it lets its jobs finish.
KillMode=mixed
TimeoutStopSec=infinity
OOMPolicy=continue
Delegate=yes

[Install]
WantedBy=%s
`, name, strings.TrimSpace(start.String()), variables.String(), target)
}
