package agent

import (
	"fmt"
	"strings"
)

var unitEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%", "\n", `\n`, "\r", `\r`)

// quoteForUnit quotes a word, so that systemd neither splits it nor expands specifiers in it.
func quoteForUnit(word string) string { return `"` + unitEscaper.Replace(word) + `"` }

// Unit returns the text of a systemd service that runs the named agent with a command. Each variable of the environment
// has the form NAME=VALUE. With forUser, the service is for a user's own instance of systemd.
func Unit(name string, command, environment []string, forUser bool) string {
	var start, variables strings.Builder
	for _, word := range command {
		start.WriteString(" " + strings.ReplaceAll(quoteForUnit(word), "$", "$$"))
	}
	for _, variable := range environment {
		variables.WriteString("Environment=" + quoteForUnit(variable) + "\n")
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
