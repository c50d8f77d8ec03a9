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

// StandIn speaks an agent's protocol, and signs for jobs that it does not execute.
type StandIn struct {
	api.Identity
	// Client has the agent's credential.
	Client  *api.Client
	Profile api.Profile
	Key     *signing.Key
}

// Register takes a client with an agent's token. The stand-in has one slot, and says that it can run containers.
func Register(
	ctx context.Context,
	client *api.Client,
	registration api.Registration,
	capabilities ...string,
) (s *StandIn, err error) {
	s = &StandIn{
		Profile: api.Profile{
			Protocol:     api.Protocol,
			Slots:        1,
			Capabilities: append(capabilities, api.CanContain, images.HostPlatform()),
		},
	}
	s.Key, err = signing.New()
	if err != nil {
		return nil, err
	}
	registration.Key = string(s.Key.Public().PEM())
	registration.Protocol = api.Protocol
	s.Identity, err = api.Register.Insist(ctx, client, patience, registration)
	s.Client = client.As(s.Credential)
	return s, err
}

// Poll asks once.
func (s *StandIn) Poll(ctx context.Context) (api.PollResponse, error) {
	orders, err := api.Poll.Insist(ctx, s.Client, patience, s.Profile)
	if err == nil {
		s.Profile.SeenDigest = orders.Digest
	}
	return orders, err
}

// Lease is a job that a stand-in holds.
type Lease struct {
	*api.Assignment
	// Client has the job's credential.
	Client *api.Client
	key    *signing.Key
}

// Take polls until there is a job.
func (s *StandIn) Take(ctx context.Context) (*Lease, error) {
	for {
		orders, err := s.Poll(ctx)
		if err != nil {
			return nil, err
		} else if orders.Job != nil {
			return &Lease{orders.Job, s.Client.As(orders.Job.Credential), s.Key}, nil
		}
	}
}

// Print begins the job, and sends a batch with some output of its first step.
func (l *Lease) Print(ctx context.Context, batch int, text string) (api.ProgressResponse, error) {
	return l.Tell(ctx, batch, api.Event{Kind: api.StepOutput, Data: []byte(text)})
}

// Tell begins the job, and sends a batch of events.
func (l *Lease) Tell(ctx context.Context, batch int, events ...api.Event) (api.ProgressResponse, error) {
	return api.Report.Insist(ctx, l.Client, patience, api.Progress{Begin: true, Batch: batch, Events: events})
}

// Upload sends a blob for an outcome to name.
func (l *Lease) Upload(ctx context.Context, content []byte) (*ocispec.Descriptor, error) {
	d, err := Put(ctx, l.Client, "", content)
	return &ocispec.Descriptor{Digest: d, Size: int64(len(content))}, err
}

// Sign uploads the statement of an execution, and returns the end that goes with it.
func (l *Lease) Sign(ctx context.Context, status job.Status) (end api.Completion, err error) {
	task := &l.Task
	result := job.Result{
		Key:      task.Spec.Key(),
		Run:      task.Run,
		Evidence: []ocispec.Descriptor{{MediaType: evidence.MediaType}},
	}
	for range task.Spec.Steps {
		result.Steps = append(result.Steps, job.StepResult{Status: status})
	}
	execution := evidence.Execution{
		Name:    task.Spec.Name,
		Run:     task.Run,
		Request: task.Request,
		Setup:   evidence.Setup{Project: task.Project, Scope: task.Scope, Key: result.Key},
	}
	execution.Status = status
	execution.Runner.Key = l.key.Public().ID()
	payload, err := execution.Payload()
	if err != nil {
		return end, err
	}
	envelope, err := attest.Seal(l.key, payload)
	result.Evidence[0].Size = int64(len(envelope))
	if err == nil {
		result.Evidence[0].Digest, err = Put(ctx, l.Client, "", envelope)
	}
	return api.Completion{Outcome: job.Outcome{Status: status, Result: result}}, err
}

// End hands in a signed outcome.
func (l *Lease) End(ctx context.Context, status job.Status) error {
	end, err := l.Sign(ctx, status)
	if err == nil {
		_, err = api.Complete.Insist(ctx, l.Client, patience, end)
	}
	return err
}
