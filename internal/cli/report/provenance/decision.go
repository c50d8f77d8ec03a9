package provenance

import (
	"strings"

	"github.com/ingot-ci/ingot/internal/cli/report/screen"
	"github.com/ingot-ci/ingot/internal/evidence/admit"
)

// PrintDecision prints each rule of a policy with its verdict and reason, and then whether the named subject is
// admitted.
func PrintDecision(out screen.Screen, name string, decision admit.Decision) {
	var rules []string
	for _, verdict := range decision.Verdicts {
		rules = append(rules, verdict.Rule)
	}
	ruleWidth := screen.NameWidth(rules)

	for _, verdict := range decision.Verdicts {
		reason := strings.ReplaceAll(verdict.Reason, "\n", " ")
		out.Check(verdict.Passed, "%s  %s", screen.Pad(verdict.Rule, ruleWidth), reason)
	}

	label := out.Paint(screen.Red, "Denied:")
	if decision.Admitted {
		label = out.Paint(screen.Green, "Admitted:")
	}
	out.Line(label, " %s", name)
}
