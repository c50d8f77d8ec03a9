package attest

import (
	"fmt"
	"maps"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/history"
)

// Conclude signs a run that has ended, appends it to the vault's log, and returns its bundle.
func (a *Attestor) Conclude(vault Vault, record history.Record, named []string) (b evidence.Bundle, err error) {
	a.mu.Lock()
	run := &evidence.Run{
		ID: a.Run, Status: record.Status, Started: record.Started.UTC(), Finished: time.Now().UTC(), Project: a.Namespace.Project, Scope: string(a.Namespace.Scope),
		Named: named, Platform: a.platform, Images: maps.Clone(a.images), Runner: a.Runner, Jobs: []evidence.Entry{},
	}
	a.mu.Unlock()
	if run.Request, err = a.Request(); err != nil {
		return nil, err
	}
	payload, err := a.masked(run.Payload())
	if err != nil {
		return nil, err
	}
	if run, err = evidence.ParseRun(payload); err != nil {
		return nil, err
	}
	b = evidence.Bundle{}
	reached, signers := map[digest.Digest]*signed{}, map[string][]byte{a.Key.Public().ID(): a.Key.Public().PEM()}
	for _, outcome := range record.Jobs {
		entry := evidence.Entry{Name: outcome.Name, Status: outcome.Status, Allowed: outcome.Allowed, Key: outcome.Result.Key}
		for _, tag := range outcome.Pushed {
			entry.Pushed = append(entry.Pushed, a.hidden.Mask(tag))
		}
		for i, blob := range outcome.Result.Evidence {
			s, err := a.open(blob)
			if err != nil {
				return nil, fmt.Errorf("the evidence of job %s %w", outcome.Name, err)
			}
			if reached[s.statement] = s; i == 0 {
				entry.Statement, entry.Reused, b[evidence.JobFile(outcome.Name)] = s.statement, s.Run != a.Run, s.envelope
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
	return b, vault.add(a.Key, run, b, signers)
}
