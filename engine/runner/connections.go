package runner

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ingot-ci/ingot/job"
)

// sideEffects calls a Task's NoteSideEffect when the job first reaches a host that it may not download from. It is safe
// for concurrent use.
type sideEffects struct {
	// note is nil if nothing is to be called.
	note func() error
	// step is the step that is running, or that has run last.
	step atomic.Pointer[job.Step]
}

// beforeConnection implements sandbox.Job.BeforeConnection.
func (s *sideEffects) beforeConnection(host job.Host) error {
	step := s.step.Load()
	// What an image build fetches does not count, as in noteConnections.
	if step == nil || step.Build != nil {
		return nil
	}
	return s.check(step, []job.Host{job.Host(strings.ToLower(string(host)))})
}

// check notes a side effect if a step's `downloads` does not allow all of the given hosts.
func (s *sideEffects) check(step *job.Step, hosts []job.Host) error {
	if s.note == nil || len(step.Downloads.Unlisted(hosts)) == 0 {
		return nil
	}
	return s.note()
}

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
	return a.sideEffects.check(spec, result.Reached)
}

// noteLateConnections attributes to the last step that ran any connections that the services have made since that step
// ended.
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
