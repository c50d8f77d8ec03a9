package jobspec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/engine/inputs"
	"github.com/ingot-ci/ingot/images/dockerfile"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// fillStep sets all fields of a step but its files, artifacts and services.
func (b *jobBuilder) fillStep(ctx context.Context, planned *pipeline.Step, step *job.Step) error {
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
	step.AlwaysRuns = planned.AlwaysRuns(b.hasSecret)
	step.OwnInputs = planned.Inputs != nil
	step.Downloads = b.downloads(planned)

	var err error
	step.Secrets, err = b.secrets(planned)
	if err != nil {
		return err
	}

	if planned.Build != nil {
		return b.fillBuild(ctx, planned, step)
	}
	return b.fillScript(ctx, planned, step)
}

// downloads returns the connections of a step that the pipeline or the settings count as downloads.
func (b *jobBuilder) downloads(planned *pipeline.Step) job.Downloads {
	if planned.Reuse.Vouched {
		return job.Downloads{Hosts: []job.HostGlob{job.AnyHost}}
	}
	// A pipeline gives a step inputs of its own in order to reuse it, typically as it installs dependencies.
	if planned.Inputs != nil {
		return job.Downloads{Hosts: []job.HostGlob{job.AnyHost}, MaxAge: job.DownloadAge}
	}

	downloads := job.Downloads{SiteHosts: b.Downloads, MaxAge: job.DownloadAge}
	for _, glob := range b.job.Downloads {
		downloads.Hosts = append(downloads.Hosts, job.HostGlob(glob))
	}
	return downloads
}

// fillScript sets the fields of a step that runs a script. The step's secrets are set already.
func (b *jobBuilder) fillScript(ctx context.Context, planned *pipeline.Step, step *job.Step) error {
	var config ocispec.ImageConfig
	if planned.Image.Host {
		step.AlwaysRuns = cmp.Or(step.AlwaysRuns, "it runs on the host")
	} else {
		image, err := b.image(ctx, planned.Image)
		if err != nil {
			return err
		}
		step.Image = image.Digest
		config = image.Config
	}

	step.Run = planned.Run
	step.Shell = planned.Shell
	step.Workdir = planned.Workdir
	step.User = cmp.Or(planned.User, config.User)
	step.Env = environment(config.Env, b.job.Env, planned.Env)

	for _, variable := range planned.Env {
		step.Own = append(step.Own, variable.Name)
	}
	for _, secret := range step.Secrets {
		if secret.Env != "" {
			step.Own = append(step.Own, secret.Env)
		}
		delete(step.Env, secret.Env)
	}
	slices.Sort(step.Own)
	return nil
}

// fillBuild sets the fields of a step that builds an image, and looks up each image that its Dockerfile uses.
func (b *jobBuilder) fillBuild(ctx context.Context, planned *pipeline.Step, step *job.Step) error {
	step.Build = NewBuild(planned.Build, b.files.Dockerfile, b.platform)
	step.Build.KeepsLayers = planned.Reuse.KeepsLayers

	findBase := func(ctx context.Context, name, platform string) (digest.Digest, []byte, error) {
		image, err := b.Images.FindByName(ctx, name, platform, b.needs)
		if err != nil {
			return "", nil, fmt.Errorf("%s: %w", step.Build.File, err)
		}
		b.noteUse(image)
		return image.Digest, image.RawConfig, nil
	}
	bases, err := dockerfile.Bases(ctx, step.Build, findBase)
	if mistake, ok := errors.AsType[*dockerfile.Error](err); ok {
		return unrunnable(step.Build.File+": "+mistake.Error(), "")
	}
	if err != nil {
		return err
	}
	step.Build.Bases = bases
	return nil
}

// NewBuild returns an image build without its Bases. The platform applies if the pipeline lists none.
func NewBuild(planned *pipeline.Build, file inputs.Dockerfile, platform string) *job.Build {
	build := &job.Build{
		File:       planned.Dockerfile.Value,
		Dockerfile: file.Content,
		Ignore:     file.Ignore,
		Context:    file.Context,
		Generated:  file.GeneratedContext,
		Target:     planned.Target,
		Args:       environment(nil, planned.Args),
		Platforms:  planned.Platforms,
	}
	if len(build.Platforms) == 0 {
		build.Platforms = []string{platform}
	}
	return build
}

// service completes a service with the defaults of its image.
func (b *jobBuilder) service(ctx context.Context, planned pipeline.Service) (job.Service, error) {
	image, err := b.image(ctx, planned.Image)
	if err != nil {
		return job.Service{}, err
	}

	command := planned.Command
	if command == nil {
		command = image.Config.Cmd
	}
	args := slices.Concat(image.Config.Entrypoint, command)
	if len(args) == 0 {
		return job.Service{}, &UnrunnableError{job.Failure{
			Message: fmt.Sprintf("service %s has nothing to run", planned.Name),
			Fix:     "give it a `command:`, as its image has none",
			Service: planned.Name,
		}}
	}

	return job.Service{
		Name:       planned.Name,
		Image:      image.Digest,
		Args:       args,
		Env:        environment(image.Config.Env, planned.Env),
		Workdir:    image.Config.WorkingDir,
		User:       image.Config.User,
		Ready:      planned.Ready,
		Privileged: planned.Privileged != nil,
	}, nil
}

// environment applies layers of a pipeline's variables, in order, to an image's NAME=VALUE pairs.
func environment(imageEnv []string, layers ...[]pipeline.Variable) map[string]string {
	env := map[string]string{}
	for _, pair := range imageEnv {
		name, value, _ := strings.Cut(pair, "=")
		if name != "" {
			env[name] = value
		}
	}
	for _, layer := range layers {
		for _, variable := range layer {
			if variable.Unset {
				delete(env, variable.Name)
			} else {
				env[variable.Name] = variable.Value
			}
		}
	}
	return env
}
