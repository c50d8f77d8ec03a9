package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/admit"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/runs"
	"github.com/ingot-ci/ingot/internal/fleet/server/text"
	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// admit verifies the evidence of the job's needs, and applies the environment's policy to it, as `ingot admit` would.
// It notes in the deployment what the job is to deploy, and the verdict of each rule.
// It returns why the job is not admitted, or "" if it is.
func (g *Gate) admit(ctx context.Context, rules record.Environment, deployment *record.Deployment) (string, error) {
	policy, err := policyOf(rules)
	if err != nil {
		return "this version of the server cannot read " + text.Printable(err.Error()), nil
	}
	verified, flaw, err := g.verify(ctx, policy.Trust.Runners)
	if err != nil {
		return "", err
	}

	deployment.Policy = policy.Digest
	deployment.Deliverables = nil
	deployment.Verdicts = nil
	now := time.Now()
	if flaw != nil {
		addVerdicts(deployment, policy.Deny(flaw, now), "")
		return whyNotAdmitted(deployment.Verdicts), nil
	}

	needs, deliverables := originsOf(g.candidate.Job, verified)
	for _, origin := range deliverables {
		deployment.Deliverables = append(deployment.Deliverables, record.Deliverable{
			Job:    origin.Job.Name,
			Name:   origin.Subject.Name,
			Kind:   string(origin.Subject.Kind),
			Digest: origin.Subject.Digest,
		})
	}
	switch {
	case rules.Policy == "":
	case len(needs) == 0:
		nothing := errors.New("the job needs no other that has run, so there is nothing to admit")
		addVerdicts(deployment, policy.Deny(nothing, now), "")
	case len(deliverables) == 0:
		for _, origin := range needs {
			addVerdicts(deployment, policy.Decide(verified, origin, now), "job "+origin.Job.Name)
		}
	default:
		for _, origin := range deliverables {
			addVerdicts(deployment, policy.Decide(verified, origin, now), origin.Subject.Name)
		}
	}
	return whyNotAdmitted(deployment.Verdicts), nil
}

// verify checks the evidence of the job's needs. If policyKeys has any keys, only the agents that have one of them
// count. flaw says why the evidence is not valid, whereas err is an internal failure of the server.
func (g *Gate) verify(ctx context.Context, policyKeys []keys.Public) (verified *evidence.Verified, flaw, err error) {
	upstream, err := g.upstreamRecord(ctx)
	if err != nil {
		return nil, nil, err
	}
	// The statement of the run so far is signed with a key that is then thrown away,
	// so that it cannot pass for the run's final statement.
	bundle, interimKey, flaw := g.candidate.Attestor.InterimBundle(upstream, g.candidate.Run.Setup.Jobs)
	if flaw != nil {
		return nil, flaw, nil
	}
	interimKey.Name = "server"

	trusted, err := g.agentKeys(ctx, bundle)
	if err != nil {
		return nil, nil, err
	}
	if len(policyKeys) > 0 {
		// The keys keep the names that the policy gives them.
		trusted = slices.DeleteFunc(slices.Clone(policyKeys), func(key keys.Public) bool {
			return !slices.ContainsFunc(trusted, func(agentKey keys.Public) bool { return agentKey.ID() == key.ID() })
		})
	}
	verified, flaw = evidence.Verify(bundle, evidence.Trust{Runners: append(trusted, interimKey)})
	return verified, flaw, nil
}

// upstreamRecord returns the record of a run that has only the jobs that the gate's job needs, directly or not.
// Other jobs may or may not have ended, so no verdict may depend on them.
func (g *Gate) upstreamRecord(ctx context.Context) (history.Record, error) {
	planned := g.candidate.Run
	ends, err := g.gates.db.Jobs().Ends(ctx, planned.Run.ID)
	if err != nil {
		return history.Record{}, err
	}
	endOf := runs.EndsByName(ends)

	upstream := history.Record{ID: planned.Run.ID, Started: planned.Run.Started, Status: job.Passed}
	ownName := g.candidate.Job.Name
	isNeeded := map[string]bool{ownName: true}
	// The graph lists each job after its needs.
	for _, node := range slices.Backward(planned.Setup.Graph) {
		if !isNeeded[node.Name] {
			continue
		}
		for _, need := range node.Needs {
			isNeeded[need] = true
		}
		if node.Name == ownName {
			continue
		}
		outcome := endOf[node.Name].Outcome
		upstream.Jobs = append(upstream.Jobs, outcome)
		if outcome.Status != job.Passed && outcome.Status != job.Skipped && !outcome.Allowed {
			upstream.Status = job.Failed
		}
	}
	slices.Reverse(upstream.Jobs)
	return upstream, nil
}

// agentKeys returns the keys of the agents that a bundle names as its signers, each named after its agent's pool.
// It leaves out the keys of agents that are unknown or revoked.
func (g *Gate) agentKeys(ctx context.Context, bundle evidence.Bundle) ([]keys.Public, error) {
	var found []keys.Public
	isSeen := map[string]bool{}
	for _, data := range bundle {
		// Verification refuses an envelope that is malformed.
		envelope, err := evidence.ParseEnvelope(data)
		if err != nil || isSeen[envelope.Claimed()] {
			continue
		}
		isSeen[envelope.Claimed()] = true

		agent, err := g.gates.db.Agents().ByTrustedKey(ctx, text.Printable(envelope.Claimed()))
		if errors.Is(err, database.ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		parsed, _ := keys.Parse(agent.Key)
		for _, key := range parsed {
			key.Name = agent.Pool
			found = append(found, key)
		}
	}
	return found, nil
}

// originsOf returns the needs of a job that have run, and its deliverables: the artifacts that the job is handed,
// and the images that its needs have built.
func originsOf(deploying *pipeline.Job, verified *evidence.Verified) (needs, deliverables []evidence.Origin) {
	for _, need := range deploying.Needs {
		needed := verified.Jobs[need.Job]
		if needed == nil {
			continue
		}
		needs = append(needs, evidence.Origin{Job: needed})
		if needed.Status != job.Passed {
			continue
		}
		for _, subject := range needed.Subjects {
			if subject.Kind == evidence.KindImage || (subject.Kind == evidence.KindArtifact && need.Artifacts) {
				deliverables = append(deliverables, evidence.Origin{Subject: subject, Job: needed})
			}
		}
	}
	return needs, deliverables
}

// addVerdicts merges the policy's decision on one subject into a deployment's verdicts.
// Each rule keeps its first failure.
func addVerdicts(deployment *record.Deployment, decision admit.Decision, subject string) {
	for i, verdict := range decision.Verdicts {
		if i == len(deployment.Verdicts) {
			passed := record.Verdict{Rule: verdict.Rule, Passed: true, Reason: verdict.Reason}
			deployment.Verdicts = append(deployment.Verdicts, passed)
		}
		if deployment.Verdicts[i].Passed && !verdict.Passed {
			deployment.Verdicts[i] = record.Verdict{Rule: verdict.Rule, Subject: subject, Reason: verdict.Reason}
		}
	}
}

// whyNotAdmitted describes the first verdict that has not passed, or returns "". The first verdict is about the
// evidence itself, and the others are about the policy's rules.
func whyNotAdmitted(verdicts []record.Verdict) string {
	for i, verdict := range verdicts {
		if verdict.Passed {
			continue
		}
		if i == 0 {
			return "its evidence does not hold: " + verdict.Reason
		}
		subject := cmp.Or(verdict.Subject, "it")
		return fmt.Sprintf("the policy's rule %s fails for %s: %s", verdict.Rule, subject, verdict.Reason)
	}
	return ""
}
