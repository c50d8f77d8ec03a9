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
)

// Conclude signs a run that has ended, appends it to the vault's log, and returns its bundle.
func (a *Attestor) Conclude(vault Vault, record history.Record, named []string) (evidence.Bundle, error) {
	run, b, signers, err := a.gather(record, named)
	if err != nil {
		return nil, err
	}
	return b, vault.add(a.Key, run, b, signers)
}

// Interim returns a bundle of some jobs of a run that goes on. Its key signs nothing else, so it can never pass for the whole run's.
func (a *Attestor) Interim(record history.Record, named []string) (evidence.Bundle, keys.Public, error) {
	run, b, _, err := a.gather(record, named)
	if err != nil {
		return nil, keys.Public{}, err
	}
	key, err := signing.New()
	if err != nil {
		return nil, keys.Public{}, err
	}
	payload, err := run.Payload()
	if err == nil {
		b[evidence.RunFile], err = Seal(key, payload)
	}
	return b, key.Public(), err
}

// gather returns a run, the bundle without it, and the key of each signer by its ID.
func (a *Attestor) gather(
	record history.Record,
	named []string,
) (run *evidence.Run, b evidence.Bundle, signers map[string][]byte, err error) {
	a.mu.Lock()
	run = &evidence.Run{
		ID:       a.Run,
		Status:   record.Status,
		Started:  record.Started.UTC(),
		Finished: time.Now().UTC(),
		Project:  a.Namespace.Project,
		Scope:    string(a.Namespace.Scope),
		Named:    named,
		Platform: a.platform,
		Images:   maps.Clone(a.images),
		Runner:   a.Runner,
		Jobs:     []evidence.Entry{},
	}
	a.mu.Unlock()
	run.Request, err = a.Request()
	if err != nil {
		return nil, nil, nil, err
	}
	payload, err := a.masked(run.Payload())
	if err != nil {
		return nil, nil, nil, err
	}
	run, err = evidence.ParseRun(payload)
	if err != nil {
		return nil, nil, nil, err
	}
	b = evidence.Bundle{}
	reached := map[digest.Digest]*signed{}
	signers = map[string][]byte{a.Key.Public().ID(): a.Key.Public().PEM()}
	for _, outcome := range record.Jobs {
		entry := evidence.Entry{
			Name:    outcome.Name,
			Status:  outcome.Status,
			Allowed: outcome.Allowed,
			Key:     outcome.Result.Key,
		}
		for _, tag := range outcome.Pushed {
			entry.Pushed = append(entry.Pushed, a.hidden.Mask(tag))
		}
		for i, blob := range outcome.Result.Evidence {
			s, err := a.open(blob)
			if err != nil {
				return nil, nil, nil, fmt.Errorf("the evidence of job %s %w", outcome.Name, err)
			}
			reached[s.statement] = s
			if i == 0 {
				entry.Statement = s.statement
				entry.Reused = s.Run != a.Run
				b[evidence.JobFile(outcome.Name)] = s.envelope
			}
			if signers[s.signer.ID()] == nil {
				signers[s.signer.ID()] = s.signer.PEM()
			}
		}
		run.Jobs = append(run.Jobs, entry)
	}
	for _, entry := range run.Jobs {
		delete(reached, entry.Statement)
	}
	for statement, s := range reached {
		b[evidence.EarlierFile(statement)] = s.envelope
	}
	return run, b, signers, nil
}
