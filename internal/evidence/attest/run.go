package attest

import (
	"fmt"
	"maps"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/internal/keys/signing"
	"github.com/ingot-ci/ingot/job"
)

// SignRun signs a run that has ended, adds it to the store, and returns its bundle. namedJobs lists the jobs that the
// run was asked for.
func (a *Attestor) SignRun(store Store, record history.Record, namedJobs []string) (evidence.Bundle, error) {
	unsigned, err := a.collectRun(record, namedJobs)
	if err != nil {
		return nil, err
	}
	err = store.add(a.Key, unsigned.run, unsigned.bundle, unsigned.signers)
	return unsigned.bundle, err
}

// InterimBundle returns a bundle of some jobs of a run that is still going, and the key that has signed its run
// statement. The key is made for this bundle alone, so that the bundle can never pass for the evidence of the whole
// run.
func (a *Attestor) InterimBundle(record history.Record, namedJobs []string) (evidence.Bundle, keys.Public, error) {
	unsigned, err := a.collectRun(record, namedJobs)
	if err != nil {
		return nil, keys.Public{}, err
	}
	key, err := signing.New()
	if err != nil {
		return nil, keys.Public{}, err
	}
	envelope, err := signRun(key, unsigned.run)
	if err != nil {
		return nil, keys.Public{}, err
	}
	unsigned.bundle[evidence.RunFile] = envelope
	return unsigned.bundle, key.Public(), nil
}

// signRun returns the envelope of a run's statement.
func signRun(key *signing.Key, run *evidence.Run) ([]byte, error) {
	payload, err := run.Payload()
	if err != nil {
		return nil, err
	}
	return Sign(key, payload)
}

// unsignedRun is the evidence of a run whose own statement is not signed yet.
type unsignedRun struct {
	run *evidence.Run
	// bundle holds the statements of the run's jobs, and of all executions that they build on.
	bundle evidence.Bundle
	// signers holds the public key of each signer in PEM, by the key's ID.
	signers map[string][]byte
}

// collectRun gathers the statement of a run, and the envelopes of its jobs.
func (a *Attestor) collectRun(record history.Record, namedJobs []string) (*unsignedRun, error) {
	run, err := a.describeRun(record, namedJobs)
	if err != nil {
		return nil, err
	}
	bundle := evidence.Bundle{}
	signers := map[string][]byte{a.Key.Public().ID(): a.Key.Public().PEM()}
	envelopes := map[digest.Digest][]byte{}
	for _, outcome := range record.Jobs {
		entry := a.describeEntry(outcome)
		for i, blob := range outcome.Result.Evidence {
			signed, err := a.openEnvelope(blob)
			if err != nil {
				return nil, fmt.Errorf("the evidence of job %s %w", outcome.Name, err)
			}
			envelopes[signed.statement] = signed.envelope
			// The first envelope is the job's own.
			if i == 0 {
				entry.Statement = signed.statement
				entry.Reused = signed.Run != a.Run
				bundle[evidence.JobFile(outcome.Name)] = signed.envelope
			}
			if signers[signed.signer.ID()] == nil {
				signers[signed.signer.ID()] = signed.signer.PEM()
			}
		}
		run.Jobs = append(run.Jobs, entry)
	}

	// The envelopes that belong to no job of this run are earlier executions, on which reused jobs were built.
	for _, entry := range run.Jobs {
		delete(envelopes, entry.Statement)
	}
	for statement, envelope := range envelopes {
		bundle[evidence.EarlierFile(statement)] = envelope
	}
	return &unsignedRun{run: run, bundle: bundle, signers: signers}, nil
}

// describeRun returns the statement of a run, with its secrets masked and without its jobs.
func (a *Attestor) describeRun(record history.Record, namedJobs []string) (*evidence.Run, error) {
	a.mu.Lock()
	run := &evidence.Run{
		ID:       a.Run,
		Status:   record.Status,
		Started:  record.Started.UTC(),
		Finished: time.Now().UTC(),
		Project:  a.Namespace.Project,
		Scope:    string(a.Namespace.Scope),
		Named:    namedJobs,
		Platform: a.platform,
		Images:   maps.Clone(a.images),
		Runner:   a.Runner,
		Jobs:     []evidence.Entry{},
	}
	a.mu.Unlock()

	var err error
	run.Request, err = a.Request()
	if err != nil {
		return nil, err
	}
	payload, err := a.maskedPayload(run)
	if err != nil {
		return nil, err
	}
	return evidence.ParseRun(payload)
}

// describeEntry returns a job's entry in the statement of its run, without the link to the job's own statement.
func (a *Attestor) describeEntry(outcome job.Outcome) evidence.Entry {
	entry := evidence.Entry{
		Name:    outcome.Name,
		Status:  outcome.Status,
		Allowed: outcome.Allowed,
		Key:     outcome.Result.Key,
	}
	for _, tag := range outcome.Pushed {
		entry.Pushed = append(entry.Pushed, a.secretPatterns.Mask(tag))
	}
	return entry
}
