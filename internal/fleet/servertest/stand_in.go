package servertest

import (
	"context"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/keys/signing"
	"github.com/ingot-ci/ingot/job"
)

// StandIn speaks an agent's protocol, and signs statements for jobs that it does not execute.
type StandIn struct {
	api.Identity
	// Client has the agent's credential.
	Client  *api.Client
	Profile api.Profile
	Key     *signing.Key
}

// Register makes a new stand-in join a pool, through a client with a token for agents. The stand-in has one slot, and
// claims to run containers of this machine's platform.
func Register(
	ctx context.Context, client *api.Client, registration api.Registration, capabilities ...string,
) (*StandIn, error) {
	key, err := signing.New()
	if err != nil {
		return nil, err
	}
	registration.Key = string(key.Public().PEM())
	registration.Protocol = api.Protocol
	identity, err := api.Register.CallWithRetry(ctx, client, retryFor, registration)
	if err != nil {
		return nil, err
	}

	return &StandIn{
		Identity: identity,
		Client:   client.As(identity.Credential),
		Key:      key,
		Profile: api.Profile{
			Protocol:     api.Protocol,
			Slots:        1,
			Capabilities: append(capabilities, api.CanRunContainers, images.HostPlatform()),
		},
	}, nil
}

// Poll polls once.
func (s *StandIn) Poll(ctx context.Context) (api.PollResponse, error) {
	response, err := api.Poll.CallWithRetry(ctx, s.Client, retryFor, s.Profile)
	if err != nil {
		return response, err
	}
	s.Profile.SeenDigest = response.Digest
	return response, nil
}

// Lease is a job that a stand-in holds.
type Lease struct {
	*api.Assignment
	// Client has the job's credential.
	Client *api.Client

	key *signing.Key
}

// Take polls until the stand-in gets a job.
func (s *StandIn) Take(ctx context.Context) (*Lease, error) {
	for {
		response, err := s.Poll(ctx)
		if err != nil {
			return nil, err
		}
		if response.Job != nil {
			return &Lease{Assignment: response.Job, Client: s.Client.As(response.Job.Credential), key: s.Key}, nil
		}
	}
}

// Print begins the job, and sends a batch with some output of its first step.
func (l *Lease) Print(ctx context.Context, batch int, text string) (api.ProgressResponse, error) {
	return l.Report(ctx, batch, api.Event{Kind: api.StepOutput, Data: []byte(text)})
}

// Report begins the job, and sends a batch of events.
func (l *Lease) Report(ctx context.Context, batch int, events ...api.Event) (api.ProgressResponse, error) {
	return api.Report.CallWithRetry(ctx, l.Client, retryFor, api.Progress{Begin: true, Batch: batch, Events: events})
}

// Upload sends a blob for an outcome to name.
func (l *Lease) Upload(ctx context.Context, content []byte) (*ocispec.Descriptor, error) {
	d, err := Put(ctx, l.Client, "", content)
	return &ocispec.Descriptor{Digest: d, Size: int64(len(content))}, err
}

// Sign uploads the statement of an execution in which every step has ended with a status. It returns the completion
// that names the statement.
func (l *Lease) Sign(ctx context.Context, status job.Status) (api.Completion, error) {
	envelope, err := l.envelope(status)
	if err != nil {
		return api.Completion{}, err
	}
	statement, err := l.Upload(ctx, envelope)
	if err != nil {
		return api.Completion{}, err
	}
	statement.MediaType = evidence.MediaType

	result := job.Result{Key: l.Task.Spec.Key(), Run: l.Task.Run, Evidence: []ocispec.Descriptor{*statement}}
	for range l.Task.Spec.Steps {
		result.Steps = append(result.Steps, job.StepResult{Status: status})
	}
	return api.Completion{Outcome: job.Outcome{Status: status, Result: result}}, nil
}

// envelope returns the job's signed statement.
func (l *Lease) envelope(status job.Status) ([]byte, error) {
	task := &l.Task
	execution := evidence.Execution{
		Name:    task.Spec.Name,
		Run:     task.Run,
		Request: task.Request,
		Setup:   evidence.Setup{Project: task.Project, Scope: task.Scope, Key: task.Spec.Key()},
	}
	execution.Status = status
	execution.Runner.Key = l.key.Public().ID()

	payload, err := execution.Payload()
	if err != nil {
		return nil, err
	}
	return attest.Sign(l.key, payload)
}

// End hands in a signed outcome.
func (l *Lease) End(ctx context.Context, status job.Status) error {
	completion, err := l.Sign(ctx, status)
	if err != nil {
		return err
	}
	_, err = api.Complete.CallWithRetry(ctx, l.Client, retryFor, completion)
	return err
}
