package admit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ingot-ci/ingot/internal/evidence"
)

// Verdict is what one rule says.
type Verdict struct {
	Rule   string `json:"rule"`
	Passed bool   `json:"passed"`
	Reason string `json:"reason"`
}

// Decision is what a policy says of one subject.
type Decision struct {
	Admitted bool
	Time     time.Time
	// Verdicts begins with that on the evidence itself, which every policy has.
	Verdicts []Verdict
}

const evidenceRule = "(evidence)"

// Deny is the decision where there is no genuine evidence.
func (p *Policy) Deny(cause error, now time.Time) Decision {
	d := Decision{Time: now, Verdicts: []Verdict{{Rule: evidenceRule, Reason: cause.Error()}}}
	for _, r := range p.rules {
		d.Verdicts = append(d.Verdicts, Verdict{Rule: r.name, Reason: "it has no evidence to read"})
	}
	return d
}

// Decide admits a subject only if every rule holds.
func (p *Policy) Decide(v *evidence.Verified, origin evidence.Origin, now time.Time) Decision {
	chain := v.Chain(origin.Job)
	d := Decision{
		Time: now,
		Verdicts: []Verdict{
			{
				evidenceRule, true, fmt.Sprintf("job %s made it, and the key %s has signed run %s", origin.Job.Name,
					v.Run.Signer, v.Run.ID),
			},
		},
	}
	byName := func(a, b *evidence.Job) int { return cmp.Compare(a.Name, b.Name) }
	for _, j := range slices.Concat(chain, slices.SortedFunc(maps.Values(v.Jobs), byName)) {
		// It may be the one that had the bad news.
		if problems := j.Reports.Unreadable; len(problems) > 0 {
			d.Verdicts[0] = Verdict{
				Rule: evidenceRule,
				Reason: fmt.Sprintf("the report %s of job %s could not be read: %s", problems[0].Path, j.Name,
					problems[0].Cause),
			}
		}
	}
	given := facts{
		"subject": origin.Subject,
		"job":     origin.Job,
		"chain":   chain,
		"run":     v.Run,
		"jobs":    v.Jobs,
		"now":     now,
	}
	for _, r := range p.rules {
		verdict := Verdict{Rule: r.name, Passed: r.condition.holds(given), Reason: r.condition.text}
		if !verdict.Passed {
			verdict.Reason = r.condition.explain(given)
			if r.message != "" {
				verdict.Reason = r.message + " (" + verdict.Reason + ")"
			}
		}
		d.Verdicts = append(d.Verdicts, verdict)
	}
	d.Admitted = len(p.rules) > 0 && !slices.ContainsFunc(d.Verdicts, func(v Verdict) bool { return !v.Passed })
	return d
}
