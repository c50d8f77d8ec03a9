package admit

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/evidence"
)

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
	s.Verifier.ID = "urn:ingot:verifier:" + q.Verifier
	s.Verifier.Version = map[string]string{"ingot": q.Ingot}
	s.Policy.URI = FileURI(p.File)
	if d.Admitted {
		s.VerificationResult = "PASSED"
		s.VerifiedLevels[0] = cmp.Or(p.Level, "SLSA_BUILD_LEVEL_UNEVALUATED")
	}
	for _, name := range slices.Sorted(maps.Keys(q.Inputs)) {
		s.InputAttestations = append(s.InputAttestations, evidence.Describe(name, digest.FromBytes(q.Inputs[name])))
	}
	return evidence.Payload(summaryType, []evidence.Resource{q.Subject}, s)
}
