package evidence_test

import (
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/internal/keys/signing"
	"github.com/ingot-ci/ingot/job"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A policy gives one name to all keys in a file, as during a rotation. Keys of one name belong to one party, which
// cannot reproduce its own job.
func TestAnotherKeyOfTheSameNameIsNoSecondParty(t *testing.T) {
	first := must(signing.New())
	second := must(signing.New())
	execution := &evidence.Execution{Name: "build"}
	execution.Status = job.Passed
	execution.Runner.Key = first.Public().ID()
	payload := must(execution.Payload())
	statement := digest.FromBytes(payload)
	run := &evidence.Run{Jobs: []evidence.Entry{{Name: "build", Status: job.Passed, Statement: statement}}}
	match := &evidence.Reproduction{Jobs: []evidence.Match{{Name: "build", Statement: statement}}}
	bundle := evidence.Bundle{
		evidence.RunFile:                           must(attest.Sign(first, must(run.Payload()))),
		evidence.JobFile("build"):                  must(attest.Sign(first, payload)),
		evidence.ReproductionFile("id", statement): must(attest.Sign(second, must(match.Payload(nil)))),
	}

	for name, wantCounted := range map[string]int{"auditor": 1, "ci": 0} {
		trusted := []keys.Public{first.Public(), second.Public()}
		trusted[0].Name = "ci"
		trusted[1].Name = name
		verified := must(evidence.Verify(bundle, evidence.Trust{Runners: trusted}))
		reproducers := verified.Jobs["build"].ReproducedBy
		if len(reproducers) != wantCounted || len(verified.Ignored) != 1-wantCounted {
			t.Errorf("signed by %s: the reproducers are %q, and %q is ignored", name, reproducers, verified.Ignored)
		}
	}
}
