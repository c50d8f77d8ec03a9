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

// Circumstances is what a job's Spec and Outcome do not say of its execution.
type Circumstances struct {
	Started      time.Time
	Host         evidence.Host
	HostLoopback bool
	Environment  string
	// BuildMounts is true where a Dockerfile may use a cache mount.
	BuildMounts bool
	Images      []evidence.Image
	Needs       []Need
}

// Need is a Link that may still lack its statement, which is the first of Evidence.
type Need struct {
	evidence.Link
	Evidence []ocispec.Descriptor
}

// Link fills in a need's statement.
func (a *Attestor) Link(need Need) (Need, error) {
	if need.Statement != "" {
		return need, nil
	} else if len(need.Evidence) == 0 {
		return need, fmt.Errorf("job %s has no statement", need.Job)
	}
	s, err := a.open(need.Evidence[0])
	if err != nil {
		return need, fmt.Errorf("the statement of job %s %w", need.Job, err)
	}
	need.Statement = s.statement
	return need, nil
}

// Witness returns what signs the execution of a job under a context, however that ends.
func (a *Attestor) Witness(
	ctx context.Context,
	spec *job.Spec,
	circumstances func() Circumstances,
) func(*job.Outcome, error) error {
	return func(outcome *job.Outcome, err error) error {
		status := outcome.Status
		c := circumstances()
		if err != nil {
			status = job.Lost
			if ctx.Err() != nil {
				status = job.Canceled
			}
		}
		c.HostLoopback = c.HostLoopback || outcome.HostLoopback
		return a.Attest(spec, status, outcome, c)
	}
}

// Attest signs the statement of an execution, and adds it to the result with all that it builds on.
func (a *Attestor) Attest(spec *job.Spec, status job.Status, outcome *job.Outcome, c Circumstances) (err error) {
	result := &outcome.Result
	e := &evidence.Execution{
		Name:     spec.Name,
		Run:      a.Run,
		Started:  c.Started.UTC(),
		Finished: time.Now().UTC(),
		Setup:    a.setupOf(spec, result, c),
		Outcome:  a.outcomeOf(result),
	}
	e.Request, err = a.Request()
	if err != nil {
		return err
	}
	e.Subjects, e.Symlinks, err = Subjects(a.Blobs, result)
	if err != nil {
		return err
	}
	e.Reports, err = summarise(a.Blobs, result.Reports)
	if err != nil {
		return err
	}
	for _, problem := range e.Reports.Unreadable {
		outcome.Warnings = append(outcome.Warnings,
			fmt.Sprintf("the report %s cannot be read, so no policy will admit this run: %s", problem.Path,
				problem.Cause))
	}
	chain := []ocispec.Descriptor{{}}
	seen := map[digest.Digest]bool{}
	for _, need := range c.Needs {
		need, err = a.Link(need)
		if err != nil {
			return err
		}
		e.Needs = append(e.Needs, need.Link)
		for _, blob := range need.Evidence {
			if !seen[blob.Digest] {
				chain = append(chain, blob)
				seen[blob.Digest] = true
			}
		}
	}

	e.Status = status
	payload, err := a.masked(e.Payload())
	if err != nil {
		return err
	}
	s := &signed{Execution: e, statement: digest.FromBytes(payload), signer: a.Key.Public()}
	s.envelope, err = Seal(a.Key, payload)
	if err != nil {
		return err
	}
	chain[0], err = a.Blobs.Put(evidence.MediaType, s.envelope)
	if err != nil {
		return err
	}
	a.opened.Store(chain[0].Digest, s)
	result.Evidence = chain
	return nil
}

func (a *Attestor) setupOf(spec *job.Spec, result *job.Result, c Circumstances) evidence.Setup {
	sandbox := &spec.Sandbox
	setup := evidence.Setup{
		Project:     a.Namespace.Project,
		Scope:       string(a.Namespace.Scope),
		Key:         result.Key,
		Platform:    sandbox.Platform,
		Images:      c.Images,
		Runner:      a.Runner,
		Environment: c.Environment,
		Weaknesses: evidence.Weaknesses{
			Network:      !sandbox.NoNetwork,
			HostLoopback: !sandbox.NoNetwork && c.HostLoopback,
			Privileged:   sandbox.Privileged,
			SSH:          sandbox.SSH,
			Devices:      sandbox.Devices,
		},
	}
	weak := &setup.Weaknesses
	inputs := digest.SHA256.Digester()
	setup.Runner.Host = c.Host
	if step := spec.AlwaysRunning(); step != nil {
		setup.AlwaysRuns = step.AlwaysRuns
	}
	for _, cache := range sandbox.Caches {
		weak.CacheMounts = append(weak.CacheMounts, cache.Name)
	}
	for i := range spec.Steps {
		step := &spec.Steps[i]
		ended := job.StepResult{Status: job.Skipped}
		if i < len(result.Steps) {
			ended = result.Steps[i]
		}
		described := a.stepOf(step, ended, c.Started)
		setup.Steps, setup.Secrets = append(setup.Steps, described), append(setup.Secrets, described.Secrets...)
		_, _ = fmt.Fprintln(inputs.Hash(), step.Source, step.History, described.Dockerfile)
		if described.Reused {
			weak.ReusedSteps = append(weak.ReusedSteps, described.Name)
		}
		if step.Build != nil && c.BuildMounts {
			weak.CacheMounts = append(weak.CacheMounts, step.Build.File)
		}
		for _, service := range step.Services {
			setup.Services = append(setup.Services, evidence.Service{
				Name:      service.Name,
				Image:     service.Image,
				Variables: service.Env,
			})
			weak.Privileged = weak.Privileged || service.Privileged
		}
	}
	slices.Sort(setup.Secrets)
	setup.Secrets = slices.Compact(setup.Secrets)
	setup.Inputs = inputs.Digest()
	return setup
}

func (a *Attestor) stepOf(step *job.Step, ended job.StepResult, jobStarted time.Time) evidence.Step {
	described := evidence.Step{
		Name:      step.Name,
		Status:    ended.Status,
		ExitCode:  ended.ExitCode,
		Reused:    ended.Cached,
		Started:   ended.Started.UTC(),
		Image:     step.Image,
		Run:       step.Run,
		Shell:     step.Shell,
		Workdir:   step.Workdir,
		User:      step.User,
		Variables: step.Env,
	}
	// Its name may be the start of its script, cut off within the value.
	if a.Reveals(step.Run) {
		described.Name = "***"
	}
	for _, s := range step.Secrets {
		described.Secrets = append(described.Secrets, s.Name)
	}
	if build := step.Build; build != nil {
		described.Dockerfile = digest.FromBytes(build.Dockerfile)
		described.Target = build.Target
		described.Variables = build.Args
		// A build starts when its oldest layer may have.
		described.Reused = !ended.Started.IsZero() && ended.Started.Before(jobStarted)
	}
	if ended.Log != nil {
		described.Log = ended.Log.Digest
	}
	return described
}
