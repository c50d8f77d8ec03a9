// Package jobspec turns a pipeline.Job into a job.Spec, which is what a job's key hashes and what a runner executes.
//
// A Builder needs no run, no cache and no daemon. Its caller supplies the job's files, which package inputs selects,
// and what the job's needs have produced.
//
// This package is not stable: only pipeline and job keep their exported names.
package jobspec

import (
	"context"
	"slices"
	"sync"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/engine/inputs"
	"github.com/ingot-ci/ingot/engine/inspect"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// hostPlatform is the platform in the Spec of a host job. It stands for whatever the agent's machine is.
const hostPlatform = "host"

// Builder builds the Specs of jobs that share their images, secrets and settings. It is safe for concurrent use.
type Builder struct {
	Images  *ImageSet
	Secrets Secrets
	// Platform is the platform for jobs that do not set one.
	Platform string
	// Scope is the run's level of trust. Jobs in the scope Fork get no identity tokens.
	Scope cache.Scope
	// Downloads holds the download hosts from the settings of the home or server. They apply to every job, in addition
	// to the job's own `downloads`; see job.Downloads.
	Downloads []job.HostGlob
}

// Needs is what the jobs before one job have produced.
type Needs interface {
	// Artifacts returns the archives that the job gets, in the order of unpacking.
	Artifacts() []job.Handover
	// ImageOf returns the image that a need has built, or nil.
	ImageOf(need string) *job.Image
	// HasBuilt reports whether a job before this one has built an image with the reference's digest.
	HasBuilt(ref images.Ref) bool
}

// NoNeeds is the Needs of a job that follows no other.
type NoNeeds struct{}

// Artifacts returns no archives.
func (NoNeeds) Artifacts() []job.Handover { return nil }

// ImageOf returns nil.
func (NoNeeds) ImageOf(string) *job.Image { return nil }

// HasBuilt returns false.
func (NoNeeds) HasBuilt(images.Ref) bool { return false }

// Resolved is a job's Spec, together with the images whose digests it holds.
type Resolved struct {
	*job.Spec
	// Images holds each image of the job's steps, services and Dockerfile once. Their layers may not be pulled yet.
	Images []*images.Image
}

// UnrunnableError says that no Spec can be built for a job because of what the job asks for, such as a secret that it
// does not get. The engine reports it as an ordinary failure of the job, and not as an error of the infrastructure.
type UnrunnableError struct {
	job.Failure
}

func (e *UnrunnableError) Error() string { return e.Message }

func unrunnable(message, fix string) error {
	return &UnrunnableError{job.Failure{Message: message, Fix: fix}}
}

// PlatformOf returns the platform on which a job's containers run.
func (b *Builder) PlatformOf(j *pipeline.Job) string {
	if j.Platform != "" {
		return j.Platform
	}
	return b.Platform
}

// Build returns the Spec of a job that has no deferred values left. The error is an *UnrunnableError if the job
// itself is to blame.
func (b *Builder) Build(ctx context.Context, j *pipeline.Job, files *inputs.Files, needs Needs) (*Resolved, error) {
	if conflict := inspect.HostJobConflict(j); conflict != "" {
		return nil, unrunnable("it "+conflict, "")
	}

	spec := &job.Spec{
		Name:      j.Name,
		Sandbox:   b.sandboxOf(j),
		Steps:     make([]job.Step, len(j.Steps)),
		Artifacts: inspect.Values(j.Artifacts),
		Timeout:   j.Timeout,
		Retries:   j.Retries,
	}
	for _, report := range j.Reports {
		spec.Reports = append(spec.Reports, job.Report{Kind: string(report.Kind), Globs: inspect.Values(report.Globs)})
	}

	builder := &jobBuilder{Builder: b, job: j, files: files, needs: needs, platform: spec.Sandbox.Platform}
	for i := range j.Steps {
		files.AddTo(&spec.Steps[i], i)
		if err := builder.fillStep(ctx, &j.Steps[i], &spec.Steps[i]); err != nil {
			return nil, err
		}
	}

	if i := inspect.MainStep(j); i >= 0 {
		mainStep := &spec.Steps[i]
		mainStep.Artifacts = needs.Artifacts()
		for _, planned := range j.Services {
			service, err := builder.service(ctx, planned)
			if err != nil {
				return nil, err
			}
			mainStep.Services = append(mainStep.Services, service)
		}
	}
	return &Resolved{Spec: spec, Images: builder.usedImages}, nil
}

func (b *Builder) sandboxOf(j *pipeline.Job) job.Sandbox {
	capabilities := inspect.Values(j.RunsOn)
	slices.Sort(capabilities)

	sandbox := job.Sandbox{
		Platform:    b.PlatformOf(j),
		Host:        inspect.IsHostJob(j),
		NoNetwork:   j.NoNetwork,
		Privileged:  j.Privileged != nil,
		SSH:         j.SSH != nil,
		Devices:     j.Devices,
		MilliCPU:    j.Resources.MilliCPU,
		Memory:      j.Resources.Memory,
		RunsOn:      slices.Compact(capabilities),
		Environment: j.Environment,
	}
	if sandbox.Host {
		sandbox.Platform = hostPlatform
	}
	for _, mount := range j.Caches {
		sandbox.Caches = append(sandbox.Caches, job.Cache{Name: mount.Name, Path: mount.Path, Locked: mount.Locked})
	}
	return sandbox
}

// jobBuilder is the state of one call of Build.
type jobBuilder struct {
	*Builder
	job      *pipeline.Job
	files    *inputs.Files
	needs    Needs
	platform string

	// mu guards usedImages, as the images of a Dockerfile are looked up concurrently.
	mu         sync.Mutex
	usedImages []*images.Image
}

// image returns the image of a step or a service, and notes that the job uses it.
func (b *jobBuilder) image(ctx context.Context, planned pipeline.Image) (*images.Image, error) {
	image, err := b.Images.Find(ctx, planned, b.platform, b.needs)
	if err != nil {
		return nil, err
	}
	b.noteUse(image)
	return image, nil
}

func (b *jobBuilder) noteUse(image *images.Image) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.Contains(b.usedImages, image) {
		b.usedImages = append(b.usedImages, image)
	}
}
