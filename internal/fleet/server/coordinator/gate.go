package coordinator

import (
	"context"
	"fmt"
	"time"

	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/database/topic"
	"github.com/ingot-ci/ingot/internal/fleet/server/deploy"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// maxGateInterval bounds the time between two checks of a deployment that waits.
const maxGateInterval = 5 * time.Second

// fleetGate is the engine.Gate that applies the rules of the server's environments.
type fleetGate struct {
	run      *leasedRun
	gates    *deploy.Gates
	attestor *attest.Attestor
	secrets  *fleetSecrets
	// interval is how often a deployment that waits is checked again even if no approver has acted, as its rules may
	// have changed.
	interval time.Duration
}

// Admit waits until a job may deploy to its environment, or says why it may not.
// There is no other way to an environment's secrets.
func (g *fleetGate) Admit(ctx context.Context, j *pipeline.Job) (*job.Failure, error) {
	if j.Environment == "" {
		return nil, nil
	}
	run := g.run
	candidate := deploy.Candidate{Job: j, Run: &run.PlannedRun, Lease: run.lease, Attestor: g.attestor}
	gate, failure, err := g.gates.For(run.life, candidate)
	if failure != nil || err != nil {
		return failure, run.abandonOn(err)
	}

	decided, unsubscribe := run.db.Subscribe(topic.Decisions(run.Run.ID))
	defer unsubscribe()
	for {
		deployment, err := gate.Advance(run.life)
		if err != nil {
			return nil, run.abandonOn(err)
		}
		switch deployment.Status {
		case record.Waiting:
		case record.Running, job.Skipped:
			// A skipped deployment means that a newer run overtook the job under an earlier coordinator. The job is
			// admitted only so that the engine finds it overtaken again. The secrets are loaded afresh, as they may
			// have been changed while the job waited.
			return nil, g.secrets.load()
		default:
			return &job.Failure{Message: fmt.Sprintf("it may not deploy to %s: %s", j.Environment, deployment.Why)}, nil
		}

		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-decided:
		case <-time.After(g.interval):
		}
	}
}
