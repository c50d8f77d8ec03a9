package server

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/admit"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/job"
)

// upstream returns the jobs that the gate's job needs, directly or not. Others may or may not have ended, so no verdict depends on them.
func (g *gate) upstream() (runRecord history.Record, err error) {
	ends, err := g.db.Jobs().Ends(g.life, g.Run.ID)
	ended := byName(ends)
	needed := map[string]bool{g.job.Name: true}
	runRecord = history.Record{ID: g.Run.ID, Started: g.Run.Started, Status: job.Passed}
	for _, node := range slices.Backward(g.Plan.Graph) {
		if !needed[node.Name] {
			continue
		}
		for _, need := range node.Needs {
			needed[need] = true
		}
		if node.Name == g.job.Name {
			continue
		}
		outcome := ended[node.Name].Outcome
		runRecord.Jobs = append(runRecord.Jobs, outcome)
		if outcome.Status != job.Passed && outcome.Status != job.Skipped && !outcome.Allowed {
			runRecord.Status = job.Failed
		}
	}
	slices.Reverse(runRecord.Jobs)
	return runRecord, err
}

// signers returns the keys that a bundle names, each under its agent's pool. A revoked one is left out.
func (g *gate) signers(bundle evidence.Bundle) (list []keys.Public, err error) {
	seen := map[string]bool{}
	for _, data := range bundle {
		envelope, malformed := evidence.ParseEnvelope(data)
		if malformed != nil || seen[envelope.Claimed()] {
			continue
		}
		seen[envelope.Claimed()] = true
		agent, err := g.db.Agents().ByTrustedKey(g.life, printable(envelope.Claimed()))
		if err != nil && !errors.Is(err, database.ErrNotFound) {
			return nil, err
		}
		found, _ := keys.Parse(agent.Key)
		for _, key := range found {
			key.Name = agent.Pool
			list = append(list, key)
		}
	}
	return list, nil
}

// verify checks the evidence of the job's needs. A policy's own keys narrow the agents that count.
func (g *gate) verify(only []keys.Public) (v *evidence.Verified, flaw, err error) {
	runRecord, err := g.upstream()
	if err != nil {
		return nil, nil, err
	}
	bundle, witness, flaw := g.attestor.Interim(runRecord, g.Plan.Jobs)
	if flaw != nil {
		return nil, flaw, nil
	}
	trusted, err := g.signers(bundle)
	if err != nil {
		return nil, nil, err
	} else if len(only) > 0 {
		trusted = slices.DeleteFunc(slices.Clone(only), func(key keys.Public) bool {
			return !slices.ContainsFunc(trusted, func(known keys.Public) bool { return known.ID() == key.ID() })
		})
	}
	witness.Name = "server"
	v, flaw = evidence.Verify(bundle, evidence.Trust{Runners: append(trusted, witness)})
	return v, flaw, nil
}

// cargo returns the artifacts that the job is handed, and the images that its needs have built.
func (g *gate) cargo(v *evidence.Verified) (made, needs []evidence.Origin) {
	for _, need := range g.job.Needs {
		j := v.Jobs[need.Job]
		if j == nil {
			continue
		}
		needs = append(needs, evidence.Origin{Job: j})
		for _, subject := range j.Subjects {
			if j.Status == job.Passed &&
				(subject.Kind == evidence.KindImage || subject.Kind == evidence.KindArtifact && need.Artifacts) {
				made = append(made, evidence.Origin{Subject: subject, Job: j})
			}
		}
	}
	return made, needs
}

// admission notes a deployment's cargo and the policy's verdicts on it, and says why it is refused, if it is.
func (g *gate) admission(rules record.Environment, d *record.Deployment) (refusal string, err error) {
	policy := &admit.Policy{}
	if rules.Policy != "" {
		policy, err = readPolicy(rules)
		if err != nil {
			return "this version of the server cannot read " + printable(err.Error()), nil
		}
	}
	v, flaw, err := g.verify(policy.Trust.Runners)
	if err != nil {
		return "", err
	}
	var made, needs []evidence.Origin
	if flaw == nil {
		made, needs = g.cargo(v)
	}
	d.Deliverables = nil
	d.Verdicts = nil
	d.Policy = policy.Digest
	for _, origin := range made {
		d.Deliverables = append(d.Deliverables, record.Deliverable{
			Job:    origin.Job.Name,
			Name:   origin.Subject.Name,
			Kind:   string(origin.Subject.Kind),
			Digest: origin.Subject.Digest,
		})
	}
	now := time.Now()
	switch {
	case flaw != nil:
		merge(d, policy.Deny(flaw, now), "")
	case rules.Policy == "":
	case len(needs) == 0:
		merge(d, policy.Deny(errors.New("the job needs no other that has run, so there is nothing to admit"), now), "")
	case len(made) == 0:
		for _, origin := range needs {
			merge(d, policy.Decide(v, origin, now), "job "+origin.Job.Name)
		}
	default:
		for _, origin := range made {
			merge(d, policy.Decide(v, origin, now), origin.Subject.Name)
		}
	}
	if i := slices.IndexFunc(d.Verdicts, func(verdict record.Verdict) bool { return !verdict.Passed }); i == 0 {
		return "its evidence does not hold: " + d.Verdicts[i].Reason, nil
	} else if i > 0 {
		return fmt.Sprintf("the policy's rule %s fails for %s: %s", d.Verdicts[i].Rule,
			cmp.Or(d.Verdicts[i].Subject, "it"), d.Verdicts[i].Reason), nil
	}
	return "", nil
}

// merge keeps for each rule its first failure.
func merge(d *record.Deployment, decision admit.Decision, subject string) {
	for i, verdict := range decision.Verdicts {
		if i == len(d.Verdicts) {
			d.Verdicts = append(d.Verdicts, record.Verdict{Rule: verdict.Rule, Passed: true, Reason: verdict.Reason})
		}
		if d.Verdicts[i].Passed && !verdict.Passed {
			d.Verdicts[i] = record.Verdict{Rule: verdict.Rule, Subject: subject, Reason: verdict.Reason}
		}
	}
}
