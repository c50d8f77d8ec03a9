package admit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ingot-ci/ingot/internal/evidence"
)

// Verdict tells whether one rule holds, and why.
type Verdict struct {
	Rule   string `json:"rule"`
	Passed bool   `json:"passed"`
	Reason string `json:"reason"`
}

// Decision tells whether a policy admits one subject.
type Decision struct {
	Admitted bool
	Time     time.Time
	// Verdicts begins with the verdict on the evidence itself, which is followed by one for each rule.
	Verdicts []Verdict
}

// evidenceRule names the rule that every policy has: the evidence must be genuine, and its reports readable.
const evidenceRule = "(evidence)"

// Deny returns the decision for a subject that has no genuine evidence.
func (p *Policy) Deny(cause error, now time.Time) Decision {
	verdicts := []Verdict{{Rule: evidenceRule, Reason: cause.Error()}}
	for _, rule := range p.rules {
		verdicts = append(verdicts, Verdict{Rule: rule.name, Reason: "it has no evidence to read"})
	}
	return Decision{Time: now, Verdicts: verdicts}
}

// Decide evaluates the rules for a subject, and admits the subject only if every rule holds.
func (p *Policy) Decide(verified *evidence.Verified, origin evidence.Origin, now time.Time) Decision {
	chain := verified.Chain(origin.Job)
	values := variables{
		"subject": origin.Subject,
		"job":     origin.Job,
		"chain":   chain,
		"run":     verified.Run,
		"jobs":    verified.Jobs,
		"now":     now,
	}
	verdicts := []Verdict{judgeEvidence(verified, origin, chain)}
	for _, rule := range p.rules {
		verdicts = append(verdicts, rule.judge(values))
	}
	anyFailed := slices.ContainsFunc(verdicts, func(verdict Verdict) bool { return !verdict.Passed })
	return Decision{Admitted: len(p.rules) > 0 && !anyFailed, Time: now, Verdicts: verdicts}
}

// judgeEvidence returns the verdict of evidenceRule. It fails if any job has a report that could not be read, as
// that report may be the one that lists a failure.
func judgeEvidence(verified *evidence.Verified, origin evidence.Origin, chain []*evidence.Job) Verdict {
	byName := func(a, b *evidence.Job) int { return cmp.Compare(a.Name, b.Name) }
	jobs := slices.Concat(chain, slices.SortedFunc(maps.Values(verified.Jobs), byName))
	for _, job := range slices.Backward(jobs) {
		if len(job.Reports.Unreadable) > 0 {
			report := job.Reports.Unreadable[0]
			reason := fmt.Sprintf("the report %s of job %s could not be read: %s", report.Path, job.Name, report.Cause)
			return Verdict{Rule: evidenceRule, Reason: reason}
		}
	}
	run := &verified.Run
	reason := fmt.Sprintf("job %s made it, and the key %s has signed run %s", origin.Job.Name, run.Signer, run.ID)
	return Verdict{Rule: evidenceRule, Passed: true, Reason: reason}
}

// judge evaluates a rule.
func (r rule) judge(values variables) Verdict {
	if r.condition.holds(values) {
		return Verdict{Rule: r.name, Passed: true, Reason: r.condition.text}
	}
	reason := r.condition.explain(values)
	if r.message != "" {
		reason = r.message + " (" + reason + ")"
	}
	return Verdict{Rule: r.name, Reason: reason}
}
