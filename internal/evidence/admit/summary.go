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

// SummaryRequest describes what was verified, and by whom, for a verification summary.
type SummaryRequest struct {
	Subject evidence.Resource
	// URI is where consumers get the subject from.
	URI string
	// Inputs holds the envelopes that the verification relied on.
	Inputs evidence.Bundle
	// Verifier is the ID of the key that will sign the summary.
	Verifier string
	// Ingot is the version of the verifying program.
	Ingot string
}

// summary is the predicate of a SLSA verification summary.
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

// IsSummary reports whether an envelope holds a verification summary. It does not check who has signed it.
func IsSummary(data []byte) bool {
	envelope, err := evidence.ParseEnvelope(data)
	if err != nil {
		return false
	}
	var statement evidence.Statement[struct{}]
	if err := json.Unmarshal(envelope.Payload, &statement); err != nil {
		return false
	}
	return statement.PredicateType == summaryType
}

// FileURI returns the URI of an absolute path, which may start with a Windows drive letter.
func FileURI(path string) string {
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	return uri.String()
}

// Summary returns a decision as the payload of a SLSA verification summary, for the caller to sign.
func (p *Policy) Summary(decision Decision, request SummaryRequest) ([]byte, error) {
	predicate := summary{
		TimeVerified:       decision.Time.UTC().Truncate(time.Second),
		ResourceURI:        request.URI,
		Policy:             evidence.Describe("", p.Digest),
		VerificationResult: "FAILED",
		VerifiedLevels:     []string{"FAILED"},
		SLSAVersion:        "1.0",
		Verdicts:           decision.Verdicts,
	}
	predicate.Verifier.ID = "urn:ingot:verifier:" + request.Verifier
	predicate.Verifier.Version = map[string]string{"ingot": request.Ingot}
	predicate.Policy.URI = FileURI(p.File)
	if decision.Admitted {
		predicate.VerificationResult = "PASSED"
		predicate.VerifiedLevels = []string{cmp.Or(p.Level, "SLSA_BUILD_LEVEL_UNEVALUATED")}
	}
	for _, name := range slices.Sorted(maps.Keys(request.Inputs)) {
		input := evidence.Describe(name, digest.FromBytes(request.Inputs[name]))
		predicate.InputAttestations = append(predicate.InputAttestations, input)
	}
	return evidence.Payload(summaryType, []evidence.Resource{request.Subject}, predicate)
}
