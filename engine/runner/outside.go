package runner

import (
	"context"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/job"
)

// reached returns what the job has connected to outside itself since the last call.
func (e *execution) reached(ctx context.Context) (daemon.Reached, error) {
	switch {
	// A host job is never reused, whatever it reaches.
	case e.Spec.Sandbox.NoNetwork || e.Spec.Sandbox.Host:
		return daemon.Reached{}, nil
	case e.stock != nil:
		return e.reachedOnStock(ctx), nil
	}
	return e.Daemon.Reached(ctx, e.network)
}

// noteConnections adds to a step's result what it has connected to, itself or through a service.
func (e *execution) noteConnections(ctx context.Context, step *job.Step, result *job.StepResult) error {
	reached, err := e.reached(ctx)
	hosts := reached.ByServices
	// As in Docker, a build's layers are cached whatever they have fetched.
	if step.Build == nil {
		hosts = append(hosts, reached.BySteps...)
	}
	for _, host := range hosts {
		// Some services put a token into their host's name.
		if e.masked.Mask(string(host)) != string(host) {
			host = job.UnknownHost
		}
		result.Reached = append(result.Reached, job.Host(strings.ToLower(string(host))))
	}
	slices.Sort(result.Reached)
	result.Reached = slices.Compact(result.Reached)
	return err
}

// noteLateConnections blames the last step that ran for what the services did between its end and theirs.
func (e *execution) noteLateConnections(ctx context.Context) error {
	if len(e.outcome.Services) == 0 {
		return nil
	}
	results := e.outcome.Result.Steps
	for i := range slices.Backward(results) {
		if results[i].Status != job.Skipped {
			return e.noteConnections(ctx, &e.Spec.Steps[i], &results[i])
		}
	}
	return nil
}
