package attest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/job"
)

// ExecutionDetails holds the facts about an execution that are in neither the job's Spec nor its Outcome.
type ExecutionDetails struct {
	Started time.Time
	Host    evidence.Host
	// HostLoopback is true if the steps could reach the host's loopback interface.
	HostLoopback bool
	Environment  string
	// BuildMounts is true if a Dockerfile may use a cache mount.
	BuildMounts bool
	Images      []evidence.Image
	Needs       []Need
}

// Need is a link to a job that an execution builds on. Its Statement may be empty until Attestor.Link fills it in.
type Need struct {
	evidence.Link
	// Evidence lists the envelope of the needed job, and then the envelopes of all that the job builds on.
	Evidence []ocispec.Descriptor
}

// Link returns a need with the digest of its statement filled in.
func (a *Attestor) Link(need Need) (Need, error) {
	if need.Statement != "" {
		return need, nil
	}
	if len(need.Evidence) == 0 {
		return need, fmt.Errorf("job %s has no statement", need.Job)
	}
	signed, err := a.openEnvelope(need.Evidence[0])
	if err != nil {
		return need, fmt.Errorf("the statement of job %s %w", need.Job, err)
	}
	need.Statement = signed.statement
	return need, nil
}

// Witness returns the function that signs an execution of a job when it ends. The function takes the execution's
// outcome and error. After an error it signs the job as canceled if ctx is done, and otherwise as lost.
func (a *Attestor) Witness(
	ctx context.Context,
	spec *job.Spec,
	getDetails func() ExecutionDetails,
) func(*job.Outcome, error) error {
	return func(outcome *job.Outcome, executionErr error) error {
		status := outcome.Status
		details := getDetails()
		if executionErr != nil {
			status = job.Lost
			if ctx.Err() != nil {
				status = job.Canceled
			}
		}
		details.HostLoopback = details.HostLoopback || outcome.HostLoopback
		return a.Attest(spec, status, outcome, details)
	}
}

// Attest signs the statement of an execution. It sets the Evidence of the outcome's result to the new envelope,
// followed by the envelopes of all that the execution builds on.
func (a *Attestor) Attest(spec *job.Spec, status job.Status, outcome *job.Outcome, details ExecutionDetails) error {
	execution, err := a.describeExecution(spec, &outcome.Result, details)
	if err != nil {
		return err
	}
	execution.Status = status
	for _, problem := range execution.Reports.Unreadable {
		const format = "the report %s cannot be read, so no policy will admit this run: %s"
		outcome.Warnings = append(outcome.Warnings, fmt.Sprintf(format, problem.Path, problem.Cause))
	}
	for _, need := range details.Needs {
		linked, err := a.Link(need)
		if err != nil {
			return err
		}
		execution.Needs = append(execution.Needs, linked.Link)
	}

	envelope, err := a.signExecution(execution)
	if err != nil {
		return err
	}
	outcome.Result.Evidence = append([]ocispec.Descriptor{envelope}, envelopesOf(details.Needs)...)
	return nil
}

// envelopesOf returns the envelopes in the evidence of some needs, each once.
func envelopesOf(needs []Need) []ocispec.Descriptor {
	var envelopes []ocispec.Descriptor
	seen := map[digest.Digest]bool{}
	for _, need := range needs {
		for _, blob := range need.Evidence {
			if !seen[blob.Digest] {
				envelopes = append(envelopes, blob)
				seen[blob.Digest] = true
			}
		}
	}
	return envelopes
}

// signExecution signs a statement, and puts its envelope into the blobs.
func (a *Attestor) signExecution(execution *evidence.Execution) (ocispec.Descriptor, error) {
	payload, err := a.maskedPayload(execution)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	envelope, err := Sign(a.Key, payload)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	blob, err := a.Blobs.Put(evidence.MediaType, envelope)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	a.verified.Store(blob.Digest, &signedExecution{
		Execution: execution,
		statement: digest.FromBytes(payload),
		signer:    a.Key.Public(),
		envelope:  envelope,
	})
	return blob, nil
}

// describeExecution returns the statement of an execution, without its status and its needs.
func (a *Attestor) describeExecution(
	spec *job.Spec,
	result *job.Result,
	details ExecutionDetails,
) (*evidence.Execution, error) {
	execution := &evidence.Execution{
		Name:     spec.Name,
		Run:      a.Run,
		Started:  details.Started.UTC(),
		Finished: time.Now().UTC(),
		Setup:    a.describeSetup(spec, result, details),
		Outcome:  a.describeOutcome(result),
	}
	var err error
	execution.Request, err = a.Request()
	if err != nil {
		return nil, err
	}
	execution.Subjects, execution.Symlinks, err = Subjects(a.Blobs, result)
	if err != nil {
		return nil, err
	}
	execution.Reports, err = summariseReports(a.Blobs, result.Reports)
	if err != nil {
		return nil, err
	}
	return execution, nil
}

// describeSetup returns what an execution ran, where, and what weakened its isolation.
func (a *Attestor) describeSetup(spec *job.Spec, result *job.Result, details ExecutionDetails) evidence.Setup {
	setup := evidence.Setup{
		Project:     a.Namespace.Project,
		Scope:       string(a.Namespace.Scope),
		Key:         result.Key,
		Platform:    spec.Sandbox.Platform,
		Images:      details.Images,
		Runner:      a.Runner,
		Environment: details.Environment,
		Weaknesses:  sandboxWeaknesses(&spec.Sandbox, details.HostLoopback),
	}
	setup.Runner.Host = details.Host
	if step := spec.AlwaysRunning(); step != nil {
		setup.AlwaysRuns = step.AlwaysRuns
	}

	weaknesses := &setup.Weaknesses
	inputs := digest.SHA256.Digester()
	for i := range spec.Steps {
		step := &spec.Steps[i]
		stepResult := job.StepResult{Status: job.Skipped}
		if i < len(result.Steps) {
			stepResult = result.Steps[i]
		}
		described := a.describeStep(step, stepResult, details.Started)
		setup.Steps = append(setup.Steps, described)
		setup.Secrets = append(setup.Secrets, described.Secrets...)
		_, _ = fmt.Fprintln(inputs.Hash(), step.Source, step.History, described.Dockerfile)

		if described.Reused {
			weaknesses.ReusedSteps = append(weaknesses.ReusedSteps, described.Name)
		}
		if step.Build != nil && details.BuildMounts {
			weaknesses.CacheMounts = append(weaknesses.CacheMounts, step.Build.File)
		}
		for _, service := range step.Services {
			setup.Services = append(setup.Services, evidence.Service{
				Name:      service.Name,
				Image:     service.Image,
				Variables: service.Env,
			})
			weaknesses.Privileged = weaknesses.Privileged || service.Privileged
		}
	}

	slices.Sort(setup.Secrets)
	setup.Secrets = slices.Compact(setup.Secrets)
	setup.Inputs = inputs.Digest()
	return setup
}

// sandboxWeaknesses returns the weaknesses that apply to all steps of a job.
func sandboxWeaknesses(sandbox *job.Sandbox, hostLoopback bool) evidence.Weaknesses {
	weaknesses := evidence.Weaknesses{
		Network:      !sandbox.NoNetwork,
		HostLoopback: !sandbox.NoNetwork && hostLoopback,
		Privileged:   sandbox.Privileged,
		SSH:          sandbox.SSH,
		Devices:      sandbox.Devices,
	}
	for _, mount := range sandbox.Caches {
		weaknesses.CacheMounts = append(weaknesses.CacheMounts, mount.Name)
	}
	return weaknesses
}

// describeStep returns a step and its result as a statement records them.
func (a *Attestor) describeStep(step *job.Step, result job.StepResult, jobStarted time.Time) evidence.Step {
	described := evidence.Step{
		Name:      step.Name,
		Status:    result.Status,
		ExitCode:  result.ExitCode,
		Reused:    result.Cached,
		Started:   result.Started.UTC(),
		Image:     step.Image,
		Run:       step.Run,
		Shell:     step.Shell,
		Workdir:   step.Workdir,
		User:      step.User,
		Variables: step.Env,
	}
	// A step's name may be the start of its script, cut off within a secret. Masking would miss such a fragment.
	if a.ContainsSecret(step.Run) {
		described.Name = "***"
	}
	for _, secret := range step.Secrets {
		described.Secrets = append(described.Secrets, secret.Name)
	}
	if build := step.Build; build != nil {
		described.Dockerfile = digest.FromBytes(build.Dockerfile)
		described.Target = build.Target
		described.Variables = build.Args
		// A build's start is the earliest time at which its oldest layer may have been made. So a start before
		// the job's means that a layer may have been reused.
		described.Reused = !result.Started.IsZero() && result.Started.Before(jobStarted)
	}
	if result.Log != nil {
		described.Log = result.Log.Digest
	}
	return described
}
