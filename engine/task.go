package engine

import (
	"context"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/engine/hosts"
	"github.com/ingot-ci/ingot/engine/inputs"
	"github.com/ingot-ci/ingot/engine/inspect"
	"github.com/ingot-ci/ingot/engine/jobspec"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// Task is a job for an Executor to execute.
type Task struct {
	Spec *job.Spec
	// Requirements is what the job asks of its host.
	Requirements hosts.Requirements
	// CriticalPath is the expected duration of the longest chain of jobs that begins with this job. Of the jobs that
	// wait for a host, the one with the longest should go first.
	CriticalPath time.Duration

	// Archives holds the job's source files and history, which are in the run's store.
	Archives inputs.Archives
	// Source identifies the run's whole source and its parameters, if the job has caches.
	Source digest.Digest
	Images []TaskImage

	// NoCache executes every step afresh.
	NoCache bool
	// Shell opens a shell among the job's files, and runs no step.
	Shell bool
	// ConcurrencyGroup is the job's concurrency group, or empty.
	ConcurrencyGroup string
	// Audiences holds the audience of each secret that is an identity token, by the secret's name.
	Audiences map[string]string

	Provenance Provenance
	// Emit takes the job's events.
	Emit func(job.Event)
}

// TaskImage is an image that a Task uses.
type TaskImage struct {
	*images.Image
	// Built is true if an earlier job of the run has built the image, so it may not be in any registry.
	Built bool
	// Pull fetches the image's layers into the run's store, once for all jobs of the run.
	Pull func() error
}

// Provenance is what the signed statement of an execution says about the job's inputs, beyond its Spec.
type Provenance struct {
	Images []evidence.Image
	// Needs holds the jobs whose artifacts or image the job gets, and the jobs whose outputs it may read.
	Needs []attest.Need
	// UsesBuildMounts reports whether the job's Dockerfile, if it has one, may use a cache mount. It is a function
	// because it parses the Dockerfile, which is wasted work in a run that signs nothing.
	UsesBuildMounts func(context.Context) bool
}

// newTask makes sure that the store has the job's files, and returns the job's Task.
func (r *run) newTask(ctx context.Context, j *activeJob, noCache bool) (*Task, error) {
	archives, wholeSource, err := r.freezer.Freeze(ctx, &j.files, len(j.Caches) > 0)
	if err != nil {
		return nil, err
	}

	task := &Task{
		Spec:             j.spec.Spec,
		Requirements:     r.requirementsOf(j.Job),
		CriticalPath:     j.criticalPath,
		Archives:         archives,
		Source:           wholeSource,
		NoCache:          noCache,
		Shell:            j.Name == r.Shell,
		ConcurrencyGroup: j.Concurrency,
		Audiences:        map[string]string{},
		Provenance:       r.provenance(j),
		Emit:             j.emit,
	}
	for _, token := range j.Audiences {
		task.Audiences[jobspec.IDTokenName(token.Name)] = token.Value
	}
	for _, image := range j.spec.Images {
		task.Images = append(task.Images, TaskImage{
			Image: image,
			Built: r.builderOf(j.Job, image.Ref) != nil,
			Pull:  func() error { return r.pull(image) },
		})
	}
	return task, nil
}

// pull fetches an image's layers. Other jobs may wait for the same pull, so it does not end with the job that began it.
func (r *run) pull(image *images.Image) error {
	return r.specs.Images.Pull(r.lifetime, image, func(done, total int64) {
		r.emit(job.Pulling{Image: image.Ref.String(), Done: done, Total: total})
	})
}

// requirementsOf returns what a job asks of its host.
func (r *run) requirementsOf(j *pipeline.Job) hosts.Requirements {
	isPrivileged := func(service pipeline.Service) bool { return service.Privileged != nil }
	requirements := hosts.Requirements{
		Job:          j.Name,
		Capabilities: inspect.Values(j.RunsOn),
		Devices:      j.Devices,
		Services:     len(j.Services) > 0,
		NoNetwork:    j.NoNetwork,
		Shell:        j.Name == r.Shell,
		Privileged:   j.Privileged != nil || slices.ContainsFunc(j.Services, isPrivileged),
	}
	// A job that starts no container of its own, as it only builds an image or runs on the host, fits any platform.
	if len(inspect.Images(j)) > 0 && !inspect.IsHostJob(j) {
		requirements.Platform = r.specs.PlatformOf(j)
	}
	return requirements
}

// likelyRequirements returns what the jobs that are likely to execute ask of their hosts. It leaves out each job that
// depends on a condition, as a missing host is no error unless the condition turns out to hold.
func (r *run) likelyRequirements() []hosts.Requirements {
	var all []hosts.Requirements
	for _, j := range r.jobs {
		isConditional := j.Deferred || j.When == pipeline.WhenFailed
		if j.mayExecute() && !isConditional {
			all = append(all, r.requirementsOf(j.Job))
		}
	}
	return all
}
