package admit

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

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
	d := Decision{Time: now, Verdicts: []Verdict{{evidenceRule, true, fmt.Sprintf("job %s made it, and the key %s has signed run %s", origin.Job.Name, v.Run.Signer, v.Run.ID)}}}
	byName := func(a, b *evidence.Job) int { return cmp.Compare(a.Name, b.Name) }
	for _, j := range slices.Concat(chain, slices.SortedFunc(maps.Values(v.Jobs), byName)) {
		// It may be the one that had the bad news.
		if problems := j.Reports.Unreadable; len(problems) > 0 {
			d.Verdicts[0] = Verdict{Rule: evidenceRule, Reason: fmt.Sprintf("the report %s of job %s could not be read: %s", problems[0].Path, j.Name, problems[0].Cause)}
		}
	}
	given := facts{"subject": origin.Subject, "job": origin.Job, "chain": chain, "run": v.Run, "jobs": v.Jobs, "now": now}
	for _, r := range p.rules {
		verdict := Verdict{Rule: r.name, Passed: r.condition.holds(given), Reason: r.condition.text}
		if !verdict.Passed {
			if verdict.Reason = r.condition.explain(given); r.message != "" {
				verdict.Reason = r.message + " (" + verdict.Reason + ")"
			}
		}
		d.Verdicts = append(d.Verdicts, verdict)
	}
	d.Admitted = len(p.rules) > 0 && !slices.ContainsFunc(d.Verdicts, func(v Verdict) bool { return !v.Passed })
	return d
}

// Question is what a Summary says was asked, and of whom.
type Question struct {
	Subject evidence.Resource
	// URI is where consumers get the subject from.
	URI    string
	Inputs evidence.Bundle
	// Verifier is the ID of the key that will sign, and Ingot a version.
	Verifier, Ingot string
}

type summary struct {
	Verifier struct {
		ID      string            `json:"id"`
		Version map[string]string `json:"version"`
	} `json:"verifier"`
	TimeVerified       time.Time           `json:"timeVerified"`
	ResourceURI        string              `json:"resourceUri"`
	Policy             evidence.Resource   `json:"policy"`
	InputAttestations  []evidence.Resource `json:"inputAttestations,omitempty"`
	VerificationResult string              `json:"verificationResult"`
	VerifiedLevels     []string            `json:"verifiedLevels"`
	SLSAVersion        string              `json:"slsaVersion"`
	Verdicts           []Verdict           `json:"https://github.com/ingot-ci/ingot/verdicts/v1"`
}

const summaryType = "https://slsa.dev/verification_summary/v1"

// IsSummary reports whether an envelope, whoever has signed it, holds a Summary.
func IsSummary(data []byte) bool {
	var statement evidence.Statement[struct{}]
	envelope, err := evidence.ParseEnvelope(data)
	return err == nil && json.Unmarshal(envelope.Payload, &statement) == nil && statement.PredicateType == summaryType
}

// FileURI returns the URI of an absolute path, which may start with a drive.
func FileURI(path string) string {
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}).String()
}

// Summary returns a decision as a SLSA verification summary, for someone else to sign.
func (p *Policy) Summary(d Decision, q Question) ([]byte, error) {
	s := summary{
		TimeVerified: d.Time.UTC().Truncate(time.Second), ResourceURI: q.URI, Policy: evidence.Describe("", p.Digest),
		VerificationResult: "FAILED", VerifiedLevels: []string{"FAILED"}, SLSAVersion: "1.0", Verdicts: d.Verdicts,
	}
	s.Verifier.ID, s.Verifier.Version, s.Policy.URI = "urn:ingot:verifier:"+q.Verifier, map[string]string{"ingot": q.Ingot}, FileURI(p.File)
	if d.Admitted {
		s.VerificationResult, s.VerifiedLevels[0] = "PASSED", cmp.Or(p.Level, "SLSA_BUILD_LEVEL_UNEVALUATED")
	}
	for _, name := range slices.Sorted(maps.Keys(q.Inputs)) {
		s.InputAttestations = append(s.InputAttestations, evidence.Describe(name, digest.FromBytes(q.Inputs[name])))
	}
	return evidence.Payload(summaryType, []evidence.Resource{q.Subject}, s)
}
