package attest

import (
	"maps"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/job"
)

// WhyNotReusable returns why a signed run cannot reuse a stored result, or "" if it can.
//
// A genuine signature is not enough: outside the trusted scope, anyone who can write to a cache could pair a genuine
// statement with other files. So the result is also compared with its statement.
func (a *Attestor) WhyNotReusable(result *job.Result) string {
	if len(result.Evidence) == 0 {
		return "its result was made without --sign-key, and so has no evidence"
	}
	var own *signedExecution
	chain := map[digest.Digest]*signedExecution{}
	for i, blob := range result.Evidence {
		signed, err := a.openEnvelope(blob)
		if err != nil {
			return "the evidence of its result " + err.Error()
		}
		if i == 0 {
			own = signed
		}
		chain[signed.statement] = signed
	}
	if !a.matchesResult(own, result) || !a.acceptsChain(chain) {
		return "its result does not match its evidence"
	}
	return ""
}

// matchesResult reports whether a statement records an execution that passed, with the result's key, files, image
// and outputs.
func (a *Attestor) matchesResult(signed *signedExecution, result *job.Result) bool {
	stored := a.describeOutcome(result)
	return signed.Status == job.Passed &&
		signed.Key == result.Key &&
		signed.Artifacts == stored.Artifacts &&
		signed.ReportFiles == stored.ReportFiles &&
		signed.Image == stored.Image &&
		maps.Equal(signed.Outputs, stored.Outputs)
}

// acceptsChain reports whether each statement belongs to the run's project, and to the run's scope or the trusted
// scope, and whether the chain holds every statement that it links to.
func (a *Attestor) acceptsChain(chain map[digest.Digest]*signedExecution) bool {
	for _, signed := range chain {
		if signed.Project != a.Namespace.Project {
			return false
		}
		if signed.Scope != string(a.Namespace.Scope) && signed.Scope != string(cache.Trusted) {
			return false
		}
		for _, link := range signed.Needs {
			if chain[link.Statement] == nil {
				return false
			}
		}
	}
	return true
}
