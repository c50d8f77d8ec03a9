package stock

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ingot-ci/ingot/engine/sandbox/buildkit"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// tracingVariables are added to each step by buildkitd. They are removed, so that a step sees the same on any host.
var tracingVariables = []string{
	"OTEL_TRACES_EXPORTER", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL",
	"TRACEPARENT", "TRACESTATE", "OTEL_TRACE_PARENT", "OTEL_TRACE_STATE",
}

// globQuoter makes a path match only itself in a pattern of find.
var globQuoter = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// prologueSettings returns the script that tells a process's prologue, which is translate's stock.sh, what Ingot's own
// daemon would learn from the request. The mark separates the parts of what the process writes to the pipe.
func (d *driver) prologueSettings(p *buildkit.Process, mark string) string {
	request := p.Request
	var script strings.Builder
	fmt.Fprintf(&script, "_ingot_mark=%s _ingot_self=%s _ingot_after=%s %s=%d\n",
		shellQuote(mark), request.Execution, shellQuote(string(p.After)),
		stepcall.TimeoutVariable, int64(p.Limit/time.Second))

	var addresses []string
	for _, address := range d.addresses {
		addresses = append(addresses, address.String())
	}
	fmt.Fprintf(&script, "_ingot_watch=%s _ingot_services=%s\n",
		d.watchMode(d.gateway.BuildOpts().Workers), shellQuote(strings.Join(addresses, " ")))
	fmt.Fprintf(&script, "_ingot_secrets=%t\n", len(request.Secrets) > 0)
	fmt.Fprintf(&script, "_ingot_exposed=%t\n", request.Exposed)

	// -xdev alone would not keep find out of a cache mount that is on the workspace's own device.
	script.WriteString("_ingot_find() { find /workspace -xdev")
	for _, path := range request.Caches {
		fmt.Fprintf(&script, " -path %s -prune -o", shellQuote(globQuoter.Replace(path)))
	}
	script.WriteString(" \"$@\"; }\n")

	for _, name := range tracingVariables {
		_, isSet := p.Step.Env[name]
		if !isSet && !slices.Contains(p.Step.Own, name) {
			fmt.Fprintf(&script, "unset %s\n", name)
		}
	}
	for _, variable := range request.Env {
		fmt.Fprintf(&script, "export %s\n", shellQuote(variable))
	}
	return script.String()
}
