package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/images/dockerfile"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// unrunnable is a mistake that shows only at a job's turn. It fails that job.
type unrunnable struct {
	job.Failure
}

func (u *unrunnable) Error() string { return u.Message }

// description is a job's Spec, and the images that executing it takes.
type description struct {
	*job.Spec
	run *run
	// mu guards images, as a Dockerfile's are resolved side by side.
	mu     sync.Mutex
	images []*image
}

// describe resolves a job whose needs have their results.
func (r *run) describe(ctx context.Context, j *pipeline.Job, files jobFiles) (*description, error) {
	d := &description{run: r, Spec: &job.Spec{
		Name: j.Name, Artifacts: values(j.Artifacts), Timeout: j.Timeout, Retries: j.Retries,
		Sandbox: job.Sandbox{
			Platform: r.platformOf(j), NoNetwork: j.NoNetwork, Privileged: j.Privileged != nil, SSH: j.SSH != nil,
			Devices: j.Devices, MilliCPU: j.Resources.MilliCPU, Memory: j.Resources.Memory,
			Environment: j.Environment, RunsOn: slices.Compact(slices.Sorted(slices.Values(values(j.RunsOn)))),
		},
	}}
	d.Sandbox.Host = onHost(j)
	if d.Sandbox.Host {
		d.Sandbox.Platform = hostPlatform
		if r.Fleet == nil {
			return nil, &unrunnable{job.Failure{Message: hostImageRefusal}}
		} else if conflict := hostConflict(j); conflict != "" {
			return nil, &unrunnable{job.Failure{Message: "it " + conflict}}
		}
	}
	for _, mount := range j.Caches {
		d.Sandbox.Caches = append(d.Sandbox.Caches, job.Cache{Name: mount.Name, Path: mount.Path, Locked: mount.Locked})
	}
	for _, report := range j.Reports {
		d.Reports = append(d.Reports, job.Report{Kind: string(report.Kind), Globs: values(report.Globs)})
	}
	d.Steps = make([]job.Step, len(j.Steps))
	for i := range j.Steps {
		files.describe(i, &d.Steps[i])
		if err := d.describeStep(ctx, j, &j.Steps[i], files.recipe, &d.Steps[i]); err != nil {
			return nil, err
		}
	}
	if i := restStep(j); i >= 0 {
		rest := &d.Steps[i]
		rest.Artifacts = r.handovers(j)
		for _, planned := range j.Services {
			service, err := d.describeService(ctx, planned)
			if err != nil {
				return nil, err
			}
			rest.Services = append(rest.Services, service)
		}
	}
	return d, nil
}

func (d *description) jobRun() *jobRun { return d.run.byName[d.Name] }

func (d *description) use(found *image, err error) (*image, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err == nil && !slices.Contains(d.images, found) {
		d.images = append(d.images, found)
	}
	return found, err
}

func (d *description) describeStep(
	ctx context.Context,
	j *pipeline.Job,
	planned *pipeline.Step,
	recipe recipe,
	step *job.Step,
) error {
	step.Name = planned.Name
	step.Skip = planned.Skip
	if step.Skip {
		return nil
	}
	step.When = job.When(planned.When)
	step.AllowFailure = planned.AllowFailure
	step.Retries = planned.Retries
	step.Timeout = planned.Timeout
	step.MaxAge = planned.Reuse.MaxAge
	isGiven := func(secret string) bool {
		_, given := d.run.secretsOf(j)[secret]
		return given
	}
	step.AlwaysRuns = planned.AlwaysRuns(isGiven)
	step.OwnInputs = planned.Inputs != nil
	step.Downloads = d.run.downloadsOf(j, planned)
	for _, s := range planned.Secrets {
		if isGiven(s.Name) {
			step.Secrets = append(step.Secrets, job.Secret{Name: s.Name, Env: s.Env, File: s.File})
		} else if !s.Optional && d.run.Fleet != nil {
			return d.run.lacks("the secret " + s.Name)
		}
	}
	for _, audience := range j.Audiences {
		if d.run.Namespace.Scope == cache.Fork {
			return d.run.lacks("an id-token")
		} else if audience.Value == "" {
			return &unrunnable{job.Failure{Message: "the id-token " + audience.Name + " has no audience"}}
		}
		step.Secrets = slices.DeleteFunc(step.Secrets,
			func(s job.Secret) bool { return s.Env == audience.Name && s.File == "" })
		token := job.Secret{Name: idTokenName(audience), Env: audience.Name, Audience: audience.Value}
		step.Secrets = append(step.Secrets, token)
	}
	if planned.Build != nil {
		step.Build = newBuild(planned.Build, recipe, d.Sandbox.Platform)
		step.Build.KeepsLayers = planned.Reuse.KeepsLayers
		return d.findBases(ctx, planned.Build, step.Build)
	}
	var config ocispec.ImageConfig
	if planned.Image.Host {
		step.AlwaysRuns = cmp.Or(step.AlwaysRuns, "it runs on the host")
	} else {
		found, err := d.use(d.run.imageAt(ctx, d.jobRun(), planned.Image, d.Sandbox.Platform))
		if err != nil {
			return err
		}
		step.Image = found.Digest
		config = found.Config
	}
	step.Run = planned.Run
	step.Shell = planned.Shell
	step.Workdir = planned.Workdir
	step.User = cmp.Or(planned.User, config.User)
	step.Env = environment(config.Env, j.Env, planned.Env)
	for _, variable := range planned.Env {
		step.Own = append(step.Own, variable.Name)
	}
	for _, s := range step.Secrets {
		delete(step.Env, s.Env)
		if s.Env != "" {
			step.Own = append(step.Own, s.Env)
		}
	}
	slices.Sort(step.Own)
	return nil
}

func (r *run) lacks(what string) error {
	if r.Namespace.Scope == cache.Fork {
		return &unrunnable{
			job.Failure{
				Message: "it asks for " + what + ", which a fork's run never gets",
				Fix:     "leave the job out with `if: '!event.fork'`, or make the secret optional",
			},
		}
	}
	return &unrunnable{
		job.Failure{
			Message: "the run does not have " + what,
			Fix:     "an admin sets it with `ingot admin secret set`; one with --trusted-only needs a protected branch or tag",
		},
	}
}

func newBuild(planned *pipeline.Build, recipe recipe, platform string) *job.Build {
	build := &job.Build{
		File:       planned.Dockerfile.Value,
		Dockerfile: recipe.dockerfile,
		Ignore:     recipe.ignore,
		Context:    recipe.context,
		Generated:  recipe.generated,
		Target:     planned.Target,
		Args:       environment(nil, planned.Args),
		Platforms:  planned.Platforms,
	}
	if len(build.Platforms) == 0 {
		build.Platforms = []string{platform}
	}
	return build
}

func (d *description) findBases(ctx context.Context, planned *pipeline.Build, build *job.Build) (err error) {
	build.Bases, err = dockerfile.Bases(ctx, build,
		func(ctx context.Context, name, platform string) (digest.Digest, []byte, error) {
			found, err := d.use(d.run.imageFor(ctx, d.jobRun(), name, platform))
			if err != nil {
				return "", nil, fmt.Errorf("%s: %w", planned.Dockerfile.Value, err)
			}
			return found.Digest, found.RawConfig, nil
		})
	if mistake, isMistake := errors.AsType[*dockerfile.Error](err); isMistake {
		return &unrunnable{job.Failure{Message: planned.Dockerfile.Value + ": " + mistake.Error()}}
	}
	return err
}

func (d *description) describeService(ctx context.Context, planned pipeline.Service) (job.Service, error) {
	found, err := d.use(d.run.imageAt(ctx, d.jobRun(), planned.Image, d.Sandbox.Platform))
	if err != nil {
		return job.Service{}, err
	}
	config := found.Config
	command := planned.Command
	if command == nil {
		command = config.Cmd
	}
	service := job.Service{
		Name:       planned.Name,
		Image:      found.Digest,
		Args:       slices.Concat(config.Entrypoint, command),
		Env:        environment(config.Env, planned.Env),
		Workdir:    config.WorkingDir,
		User:       config.User,
		Ready:      planned.Ready,
		Privileged: planned.Privileged != nil,
	}
	if len(service.Args) == 0 {
		return service, &unrunnable{
			job.Failure{
				Message: fmt.Sprintf("service %s has nothing to run", planned.Name),
				Fix:     "give it a `command:`, as its image has none",
				Service: planned.Name,
			},
		}
	}
	return service, nil
}

// restStep returns the index of the step with which the rest of the source and
// all artifacts arrive, or -1.
func restStep(j *pipeline.Job) int {
	return slices.IndexFunc(j.Steps, func(step pipeline.Step) bool { return step.Inputs == nil })
}

func environment(image []string, layers ...[]pipeline.Variable) map[string]string {
	env := map[string]string{}
	for _, variable := range image {
		if name, value, _ := strings.Cut(variable, "="); name != "" {
			env[name] = value
		}
	}
	for _, layer := range layers {
		for _, variable := range layer {
			env[variable.Name] = variable.Value
			if variable.Unset {
				delete(env, variable.Name)
			}
		}
	}
	return env
}
