package verify

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/admit"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/keys/signing"
	"github.com/ingot-ci/ingot/internal/source/gitrepo"
	"github.com/ingot-ci/ingot/internal/system/userfile"
	"github.com/ingot-ci/ingot/internal/system/version"
)

// AuthorityFiles names the files of an Authority.
type AuthorityFiles struct {
	Policy string
	// SignKey signs each decision, which is then written to Summary. Either both are empty, or neither is.
	SignKey, Summary string
}

// Authority decides by a policy whether a subject is admitted.
type Authority struct {
	Policy *admit.Policy

	files AuthorityFiles
	// key is nil if decisions are not signed.
	key *signing.Key
}

// OpenAuthority reads the policy and the key. It first removes an earlier summary, so that no earlier decision
// stands after an error.
func OpenAuthority(files AuthorityFiles) (*Authority, error) {
	if err := removeSummary(files.Summary); err != nil {
		return nil, err
	}
	policy, err := admit.Read(files.Policy)
	if err != nil {
		return nil, fault.Mistake(err, "")
	}
	if files.SignKey == "" {
		return &Authority{Policy: policy, files: files}, nil
	}

	key, err := signing.Read(files.SignKey)
	if err != nil {
		return nil, err
	}
	// Evidence counts only if one of these keys has signed it, so no other key can both produce and admit.
	for _, producer := range slices.Concat(policy.Trust.Runners, policy.Trust.Reproducers) {
		if producer.ID() == key.Public().ID() {
			err := fmt.Errorf("the key %s produces evidence, and so cannot also admit it", producer.Name)
			return nil, fault.Mistake(err, "make another with `ingot key generate`, and keep it from all runners")
		}
	}
	return &Authority{Policy: policy, files: files, key: key}, nil
}

// removeSummary removes an earlier decision. It refuses any other file, which the new decision would replace.
func removeSummary(path string) error {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil
	}
	data, _ := os.ReadFile(path)
	if !admit.IsSummary(data) {
		err := fmt.Errorf("%s exists, and is no earlier decision", path)
		return fault.Mistake(err, "give --summary a file of its own")
	}
	return os.Remove(path)
}

// Decision is a policy's decision, with the finding that it rests on.
type Decision struct {
	admit.Decision
	Basis Finding
}

// Decide admits a subject if any of the runs that vouch for it satisfies the policy. A denial is explained by the
// newest run that vouches for the subject, or else by the newest run.
func (a *Authority) Decide(ctx context.Context, subject *Subject, sources Sources) (Decision, error) {
	var denial Decision
	for finding, err := range subject.findings(ctx, sources, a.Policy.Trust) {
		if err != nil {
			return Decision{}, err
		}
		decided, err := a.decideOn(ctx, finding)
		if err != nil {
			return Decision{}, err
		}

		decision := Decision{Decision: decided, Basis: finding}
		if decision.Admitted {
			return decision, nil
		}
		isFirst := denial.Verdicts == nil
		if isFirst || denial.Basis.Refusal != nil && finding.Refusal == nil {
			denial = decision
		}
	}
	return denial, nil
}

func (a *Authority) decideOn(ctx context.Context, finding Finding) (admit.Decision, error) {
	if finding.Refusal != nil {
		return a.Policy.Deny(finding.Refusal, time.Now()), nil
	}
	if isTrackedBy(ctx, a.Policy.File, finding.Run.Source) {
		err := fmt.Errorf("%s is tracked by the repository that it is to judge", a.files.Policy)
		return admit.Decision{}, fault.Mistake(err, "keep the policy where the pipeline's authors cannot change it")
	}
	return a.Policy.Decide(finding.Verified, finding.Origin, time.Now()), nil
}

// isTrackedBy reports whether git tracks a file in a checkout of a run's source.
func isTrackedBy(ctx context.Context, file string, source evidence.Source) bool {
	file = userfile.Resolve(file)
	repo := gitrepo.Open(ctx, filepath.Dir(file))
	if repo == nil || source.Commit == "" || !repo.Tracks(ctx, filepath.Base(file)) {
		return false
	}
	if _, err := repo.State(ctx, source.Commit); err == nil {
		return true
	}
	return source.Repository != "" && repo.Origin(ctx) == source.Repository
}

// WriteSummary signs a decision and writes it as a SLSA verification summary. Without a key, it does nothing.
func (a *Authority) WriteSummary(subject *Subject, decision Decision) error {
	if a.key == nil {
		return nil
	}

	question := admit.SummaryRequest{
		Subject:  evidence.Describe(filepath.Base(subject.Name), subject.Digest),
		URI:      subject.uri,
		Ingot:    version.Release(),
		Verifier: a.key.Public().ID(),
	}
	if decision.Basis.Verified != nil {
		question.Inputs = decision.Basis.Inputs
	}
	payload, err := a.Policy.Summary(decision.Decision, question)
	if err != nil {
		return err
	}
	envelope, err := attest.Sign(a.key, payload)
	if err != nil {
		return err
	}

	err = userfile.Replace(a.files.Summary, envelope, 0o666)
	return userfile.AsMistake(err, "give --summary a file that you can write")
}
