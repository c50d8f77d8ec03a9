package runner

import (
	"context"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/job"
)

// noteConnections adds to a step's result the hosts that the step or a service has connected to.
func (a *attempt) noteConnections(ctx context.Context, spec *job.Step, result *job.StepResult) error {
	connections, err := a.sandbox.Connections(ctx)
	if err != nil {
		return err
	}
	hosts := connections.ByServices
	// As in Docker, a build's layers are cached whatever they have fetched.
	if spec.Build == nil {
		hosts = append(hosts, connections.BySteps...)
	}

	for _, host := range hosts {
		// Some services put a token into the name of their host.
		if a.holdsSecret(string(host)) {
			host = job.UnknownHost
		}
		result.Reached = append(result.Reached, job.Host(strings.ToLower(string(host))))
	}
	slices.Sort(result.Reached)
	result.Reached = slices.Compact(result.Reached)
	return nil
}

// noteLateConnections counts against the last step that ran what the services have connected to since it ended.
func (a *attempt) noteLateConnections(ctx context.Context) error {
	if len(a.outcome.Services) == 0 {
		return nil
	}
	results := a.outcome.Result.Steps
	for i := range slices.Backward(results) {
		if results[i].Status != job.Skipped {
			return a.noteConnections(ctx, &a.spec.Steps[i], &results[i])
		}
	}
	return nil
}
